#include <gtest/gtest.h>

#include "stack/stack.h"

namespace cudatrace::stack {
namespace {

TEST(Names, DemanglesOnlyWhatIsMangled) {
  EXPECT_EQ(demangle("_Z4fillIfLi7EEvPT_"), "void fill<float, 7>(float*)");
  EXPECT_EQ(demangle("f"), "f");
  EXPECT_EQ(demangle("_Znonsense"), "_Znonsense");
}

TEST(Names, ShortensForAHeadline) {
  const std::pair<const char*, const char*> cases[] = {
      {"void fill<float, 7>(float*)", "fill<float, 7>"},
      {"scatter(int*, unsigned long)", "scatter"},
      {"triton_poi_fused_0", "triton_poi_fused_0"},
      {"", ""},
      {"(anonymous namespace)::poke(int*)", "poke"},
      {"unsigned long at::(anonymous namespace)::f<c10::Half>(void (*)(int)) const", "f<Half>"},
      {"void at::native::k<4, at::F<float>, std::array<char*, 2ul> >(int)", "k<4, F<…>, array<…>>"},
      {"void k<float, long, unsigned int, unsigned long, 2, 2, -2>()",
       "k<float, long, unsigned int, unsigned long, …>"},
      {"void k<at::g(at::T&)::{lambda(float)#1}>(int)", "k<lambda>"},
      {"ns::Stream::operator<<(int)", "operator<<"},
      {"ns::F<int>::operator()(int) const", "operator()"},
      {"operator new(unsigned long)", "operator new"},
      {"broken<(", "broken<("},
  };
  for (const auto& [name, expected] : cases) EXPECT_EQ(short_name(name), expected);
}

TEST(Owners, JudgesFilesByPath) {
  EXPECT_EQ(owner_of("/home/a/train"), Owner::user);
  EXPECT_EQ(owner_of("/usr/bin/blender"), Owner::user);
  EXPECT_EQ(owner_of("/home/a/build/libcustom.so"), Owner::user);
  EXPECT_EQ(owner_of("/usr/lib/x86_64-linux-gnu/libcuda.so.1"), Owner::nvidia);
  EXPECT_EQ(owner_of("/v/lib/python3.12/site-packages/nvidia/cu13/lib/libcublasLt.so.13"), Owner::nvidia);
  EXPECT_EQ(owner_of("/v/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so"), Owner::framework);
  EXPECT_EQ(owner_of("/home/a/.triton/cache/X/cuda_utils.so"), Owner::framework);
  EXPECT_EQ(owner_of("/opt/cuda/bindings/driver.cpython-312-x86_64-linux-gnu.so"), Owner::framework);
  EXPECT_EQ(owner_of("/lib/x86_64-linux-gnu/libc.so.6"), Owner::system);
}

std::string own_place(std::vector<Frame> frames) {
  assign_owners(frames);
  const Frame* own = own_frame(frames);
  return own != nullptr ? place(*own) : "none";
}

Frame native(const char* function, const char* file = "", int line = 0) {
  return {.function = function, .module = "/w/app", .offset = 0x1a2b, .file = file, .line = line};
}

Frame script(const char* file, int line) {
  return {.function = "f", .file = file, .line = line, .python = true};
}

TEST(Owners, SkipsWhatNvccAndHeadersAddToTheUsersBinary) {
  EXPECT_EQ(
      own_place({native(""), native("libcudart_static_4d8b"), native("cudaLaunchKernel"),
                 native("__device_stub__Z4fillIfEvPT_(float*)"),
                 native("void __wrapper__device_stub_fill<float>(float*&)"),
                 native("void fill<float>(float*)", "/w/app.cu", 3),
                 native("void thrust::sort<int*>(int*, int*)"),
                 native("run", "/usr/include/c++/12/bits/invoke.h", 61), native("main", "/w/app.cu", 9)}),
      "app.cu:9");
}

TEST(Owners, KeepsTheUsersOwnFunctionsWithCudaNames) {
  EXPECT_EQ(own_place({native("cudaMalloc"), native("cudaCheck(int)")}), "app+0x1a2b");
  EXPECT_EQ(own_place({native("cudaSetUp", "/w/a.c", 4), native("main", "/w/a.c", 9)}), "a.c:4");
}

TEST(Owners, TellsALaunchWrapperByTheKernelsName) {
  std::vector<Frame> frames = {native("cudaLaunchKernel"), native("void fill<int>(int*)"), native("main")};
  assign_owners(frames);
  disown_launch_wrapper(frames, "void fill<int>(int*)");
  EXPECT_EQ(own_frame(frames)->function, "main");
}

TEST(Owners, TellsAStrippedRuntimeByItsAddresses) {
  std::vector<Frame> frames;
  for (const std::uint64_t offset : {0x3da9d, 0x16000, 0x4c8e2, 0x8c6d, 0x9064}) {
    frames.emplace_back().module = "/work/closed";
    frames.back().offset = offset;
  }
  assign_owners(frames);
  EXPECT_EQ(own_frame(frames)->offset, 0x3da9d);
  note_runtime_in("/work/closed");
  assign_owners(frames);
  EXPECT_EQ(own_frame(frames)->offset, 0x8c6d);
}

TEST(Owners, SkipsPackagesAndGeneratedScripts) {
  EXPECT_EQ(own_place({script("/tmp/torchinductor_a/xy/cxy.py", 40), script("<eval_with_key>.3", 5),
                       script("/v/site-packages/torch/nn/modules/module.py", 1), script("train.py", 6)}),
            "train.py:6");
}

TEST(Owners, FallsBackToTheFrameworkButNeverToNvidia) {
  EXPECT_EQ(
      own_place({native("cudaMalloc"), script("/v/site-packages/vllm/run.py", 8), script("/v/bin/vllm", 3)}),
      "run.py:8");
  EXPECT_EQ(own_place({native("cudaMalloc")}), "none");
}

}  // namespace
}  // namespace cudatrace::stack
