#include "stack/places.h"

#include <gtest/gtest.h>

namespace cudatrace::stack {
namespace {

const std::vector<Frame> kFrames = {
    {.function = "void ops::Scatter<float>::run(int)", .module = "/opt/lib/libmy_ops.so.2"},
    {.function = "fused::make<int>(long)",
     .module = "/opt/lib/libmy_ops.so.2",
     .file = "/src/ops/fused.cu",
     .line = 7},
    {.function = "Block.forward", .file = "/envs/vllm/lib/site-packages/transformers/gpt2.py", .line = 120},
    {.function = "<module>", .file = "pretrain.py", .line = 12},
};

TEST(Places, AreFoundAsUsersNameThem) {
  for (const char* place :
       {"pretrain.py", "./Pretrain.py:12", " pretrain.py : 10 - 20 ", "pretrain", "ops/fused.cu:7",
        "/src/ops/", "*.cu", "transformers", "transformers/gpt2.py", "forward", "Block.forward", "run()",
        "fused::make", "make", "<module>", "libmy_ops.so", "libmy_ops", "my_ops"}) {
    EXPECT_TRUE(is_under(kFrames, place)) << place;
  }
}

TEST(Places, CountOnlyWhole) {
  for (const char* place :
       {"train.py", "pretrain.py:1", "pretrain.py:120", "pretrain.py:", "ward", "vllm", "Scatter2", "/ops"})
    EXPECT_FALSE(is_under(kFrames, place)) << place;
}

}  // namespace
}  // namespace cudatrace::stack
