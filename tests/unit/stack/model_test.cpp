#include "stack/model.h"

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

namespace cudatrace::stack {
namespace {

using testing::ElementsAre;

Frame installed(const std::string& file, const char* function, int line = 1) {
  return {.function = function, .file = "/v/site-packages/" + file, .line = line, .python = true};
}

Frame script(const char* file, int line) {
  return {.function = "f", .file = file, .line = line, .python = true};
}

Frame native(const std::string& function) {
  return {.function = function, .module = "/v/site-packages/torch/lib/libtorch_cpu.so"};
}

const Frame kCall = installed("torch/nn/modules/module.py", "_call_impl");
const Frame kMain = script("train.py", 9);

std::string model_place(std::vector<Frame> frames) {
  assign_owners(frames);
  const Frame* model = model_frame(frames);
  return model != nullptr ? place(*model) : "none";
}

std::string own_place(std::vector<Frame> frames) {
  assign_owners(frames);
  return place(*own_frame(frames));
}

TEST(ModelLine, IsTheInnermostOfThePackageWhoseLayerRuns) {
  const Frame layer = installed("zoo/net.py", "forward", 20);
  EXPECT_EQ(
      model_place({installed("torch/nn/modules/sparse.py", "forward"), kCall, layer, kCall,
                   installed("zoo/net.py", "forward", 80), kCall, installed("zoo/fit.py", "fit"), kMain}),
      "net.py:20");
  EXPECT_EQ(model_place({installed("reshaper/ops.py", "rearrange"), installed("zoo/rope.py", "rotate", 5),
                         layer, kCall, kMain}),
            "rope.py:5");
  EXPECT_EQ(model_place({installed("fast/attention.py", "forward"),
                         installed("torch/autograd/function.py", "apply"), layer, kCall, kMain}),
            "net.py:20");
}

TEST(ModelLine, OutsideALayerIsTheCallOfPyTorch) {
  const Frame sample = installed("zoo/generate.py", "sample", 7);
  EXPECT_EQ(model_place({native("at::_ops::multinomial::call()"), sample, kMain}), "generate.py:7");
  EXPECT_EQ(model_place({installed("triton/runtime/jit.py", "run"), sample, kMain}), "generate.py:7");
  EXPECT_EQ(model_place({{.function = "launch", .module = "/v/site-packages/sim/sim.so"},
                         installed("sim/context.py", "launch"),
                         kMain}),
            "none");
}

TEST(ModelLine, IsNeverOutsideTheUsersLineOrTheNodeThatRuns) {
  const Frame trainer = installed("zoo/fit.py", "forward");
  EXPECT_EQ(model_place({native("f"), script("mine.py", 3), kCall, trainer, kMain}), "none");
  EXPECT_EQ(model_place({native("torch::autograd::Engine::evaluate_function()"), trainer, kMain}), "none");
}

TEST(ModelLine, IsTheOwnFrameWhereTheUserWroteNoCode) {
  EXPECT_EQ(
      own_place({native("f"), kCall, installed("server/net.py", "forward", 4), script("/v/bin/server", 2)}),
      "net.py:4");
}

std::vector<Frame> through_dynamo(std::vector<Frame> inner, const std::vector<Frame>& rewritten) {
  const Frame wrapper = installed("torch/_dynamo/eval_frame.py", "_fn");
  inner.push_back(wrapper);
  inner.insert(inner.end(), rewritten.begin(), rewritten.end());
  inner.insert(inner.end(), {wrapper, kMain});
  return inner;
}

TEST(CompiledCode, TheOwnFrameIsTheCallIntoIt) {
  const Frame graph = installed("torch/_functorch/aot_autograd.py", "forward");
  EXPECT_EQ(own_place(through_dynamo({graph}, {script("net.py", 5)})), "train.py:9");
  EXPECT_EQ(own_place(through_dynamo({graph}, {script("net.py", 5), kCall, script("net.py", 30)})),
            "train.py:9");
  EXPECT_EQ(model_place(through_dynamo({graph}, {installed("zoo/net.py", "forward"), kCall})), "none");
}

TEST(CompiledCode, WhatRunsUncompiledInsideItStaysTheUsers) {
  const Frame graph = installed("torch/_functorch/aot_autograd.py", "forward");
  EXPECT_EQ(own_place(through_dynamo({script("custom_op.py", 2), graph}, {script("net.py", 5)})),
            "custom_op.py:2");
  EXPECT_EQ(own_place(through_dynamo({script("disabled.py", 3)}, {script("net.py", 5)})), "disabled.py:3");
  EXPECT_EQ(
      own_place({native("f"), script("net.py", 6), installed("torch/_dynamo/eval_frame.py", "_fn"), kMain}),
      "net.py:6");
}

TEST(Operations, GoFromTheOutermostAndHaveNoOverloads) {
  const auto call = [](const std::string& name) {
    return native("at::_ops::" + name + "::call(at::Tensor const&)");
  };
  EXPECT_THAT(operations_in(std::vector{call("nonzero"), native("at::native::index()"), call("index_Tensor"),
                                        call("index_Tensor"), kMain, call("outer")}),
              ElementsAre("index", "nonzero"));
  EXPECT_THAT(
      operations_in(std::vector{call("_local_scalar_dense"), call("sum_dim_IntList"), call("add__Tensor"),
                                call("scatter__value"), call("index_put_"), call("to_dtype_layout"),
                                call("empty_memory_format"), call("__and___Tensor")}),
      ElementsAre("__and__", "empty", "to", "index_put_", "scatter_", "add_", "sum", "_local_scalar_dense"));
}

TEST(TritonsArguments, AreAsManyAsItsLauncherAdds) {
  const std::filesystem::path packages = testing::TempDir() + "triton-arguments/site-packages";
  const std::filesystem::path launcher = packages / "triton/backends/nvidia/driver.py";
  std::filesystem::create_directories(launcher.parent_path());
  const auto count_from = [](const std::filesystem::path& file) {
    return triton_arguments(stack_of({.function = "run", .file = file, .line = 1}));
  };
  std::ofstream(launcher) << "launch(*arguments)";
  EXPECT_EQ(count_from(launcher), 0);
  std::ofstream(launcher) << "launch(global_scratch, profile_scratch, *arguments)";
  EXPECT_EQ(count_from(launcher), 2);
  EXPECT_EQ(count_from(packages / "torch/_inductor/runtime/static_triton_launcher.py"), 2);
  EXPECT_EQ(count_from(packages / "triton/testing.py"), 0);
  EXPECT_EQ(triton_arguments(StackId::none), 0);
  std::filesystem::remove_all(packages.parent_path());
}

}  // namespace
}  // namespace cudatrace::stack
