// The files here have the form that PyTorch 2.11 gives them.
#include "evidence/inductor.h"

#include <chrono>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

namespace cudatrace::evidence {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kWrapper = R"(# kernel path: /cache/zz/czzz.py
# Topologically Sorted Source Nodes: [u, i, mul], Original ATen: [aten.embedding, aten.mul]
# Graph fragment:
#   %arg1_1 : Tensor "i64[64][1]cuda:0" = PlaceHolder[target=arg1_1]
#   %embedding : Tensor "f32[64, 32]" = call_function[target=torch.ops.aten.embedding.default](args = (%arg0_1, %arg1_1))
#   %embedding_1 : Tensor "f32[64, 32]" = call_function[target=torch.ops.aten.embedding.default](args = (%arg2_1, %arg3_1))
#   %mul : Tensor "f32[64, 32]" = call_function[target=torch.ops.aten.mul.Tensor](args = (%embedding, %embedding_1))
triton_poi_fused_0 = async_compile.triton('triton_poi_fused_0', '''
''')
def call(args):
    # Topologically Sorted Source Nodes: [u, i, mul], Original ATen: [aten.embedding, aten.mul]
    stream0 = get_raw_stream(0)
    triton_poi_fused_0.run(arg1_1, arg0_1, buf0, 64, stream=stream0)
    # Topologically Sorted Source Nodes: [v, j, mul_1], Original ATen: [aten.embedding, aten.mul]
    triton_poi_fused_0.run(arg5_1, arg4_1, buf1, 64, stream=stream0)
    buf1.copy_(buf0)
)";
constexpr int kFirstCall = 13;
constexpr int kSecondCall = 15;

constexpr std::string_view kGraph = R"(cabc ... class <lambda>(torch.nn.Module):
    def forward(self, arg0_1: "f32[1000, 32][32, 1]cuda:0", arg2_1: "f32[500, 32][32, 1]cuda:0"):
        # File: {0}:1 in forward, code: u = self.users(user)
        embedding: "f32[64, 32][32, 1]cuda:0" = torch.ops.aten.embedding.default(arg0_1, arg1_1)

        # File: {0}:2 in forward, code: i = self.items(item)  # the smaller table
        embedding_1: "f32[64, 32][32, 1]cuda:0" = torch.ops.aten.embedding.default(arg2_1, arg3_1)

        # File: {0}:3 in forward, code: return u * i
        mul: "f32[64, 32][32, 1]cuda:0" = torch.ops.aten.mul.Tensor(embedding, embedding_1)
)";

class Inductor : public testing::Test {
 protected:
  Inductor() {
    write(model_, "  u = self.users(user)\r\n  i = self.items(item)  # the smaller table\r\n  return u * i");
    write(wrapper_, kWrapper);
    write(cache_ / "fxgraph/aa/faaa/other", "another graph");
    write(entry_, fmt::format(kGraph, model_.string()));
    std::filesystem::last_write_time(entry_,
                                     std::filesystem::last_write_time(entry_) - std::chrono::hours(24));
  }
  ~Inductor() override { std::filesystem::remove_all(cache_); }

  static void write(const std::filesystem::path& path, std::string_view text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  CompiledKernel read(int line, std::string_view assertion = "") const {
    return read_compiled({.file = wrapper_, .line = line}, assertion, program_);
  }

  std::vector<int> lines(std::string_view assertion = "", int call = kFirstCall) const {
    std::vector<int> numbers;
    for (const Frame& each : read(call, assertion).lines) numbers.push_back(each.line);
    return numbers;
  }

  const std::filesystem::path cache_ = fmt::format("{}inductor {}", testing::TempDir(), getpid());
  const std::filesystem::path model_ = cache_ / "model.py";
  const std::filesystem::path wrapper_ = cache_ / "ab/cabc.py";
  const std::filesystem::path entry_ = cache_ / "fxgraph/xy/fxyz/entry";
  std::vector<Frame> program_ = {{.file = model_, .python = true}};
};

TEST_F(Inductor, GivesTheFusedOperationsOfACallOnly) {
  EXPECT_THAT(read(kFirstCall).fused, ElementsAre("embedding", "mul"));
  EXPECT_THAT(read(kSecondCall + 1).fused, IsEmpty());
  EXPECT_THAT(read(1000).fused, IsEmpty());
}

TEST_F(Inductor, NarrowsTheLinesByTheAssertion) {
  EXPECT_THAT(lines(), ElementsAre(1, 2, 3));
  EXPECT_THAT(lines("index out of bounds: 0 <= tmp4 < ks0"), ElementsAre(1, 2));
  EXPECT_THAT(lines("index out of bounds: 0 <= tmp4 < 500"), ElementsAre(2));
}

TEST_F(Inductor, GivesNoLineForAnotherUseOfTheKernel) { EXPECT_THAT(lines("", kSecondCall), IsEmpty()); }

TEST_F(Inductor, GivesNoLineThatHasBeenEdited) {
  write(model_, "# moved down\nu = self.users(user)\ni = self.items(item)\nreturn u * i");
  EXPECT_THAT(lines(), IsEmpty());
}

TEST_F(Inductor, GivesNoLineOfAnotherProgram) {
  program_.front().file = cache_ / "copy.py";
  EXPECT_THAT(lines(), IsEmpty());
}

TEST_F(Inductor, GivesNoLineWithoutTheCachesEntry) {
  std::filesystem::remove(entry_);
  EXPECT_THAT(lines(), IsEmpty());
}

}  // namespace
}  // namespace cudatrace::evidence
