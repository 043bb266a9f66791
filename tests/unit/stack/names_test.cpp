#include <gtest/gtest.h>

#include "stack/libraries.h"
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

TEST(Owners, NvidiasLibrariesAreNeverTheUsers) {
  for (const char* name :
       {"libcudss.so.0", "libnvblas.so.12", "libnvfatbin.so.13", "libnvvm.so.4", "libnvToolsExt.so.1",
        "libcustatevec.so.1", "libcudadebugger.so.1", "libnvidia-encode.so.1", "nvshmem_transport_ibrc.so.3",
        "libcudart-d0da41ae.so.11.0"}) {
    EXPECT_EQ(owner_of(std::string("/opt/sdk/") + name), Owner::nvidia) << name;
  }
  for (const char* name :
       {"libcuda_helpers.so", "libcurl.so.4", "nvshmem_ring", "pythonic", "jax/libmine.so"})
    EXPECT_EQ(owner_of(std::string("/opt/sdk/") + name), Owner::user) << name;
}

TEST(Libraries, HaveTraitsByFileFolderAndPackage) {
  using namespace libraries;
  EXPECT_TRUE(has("/v/site-packages/torch/lib/libc10_cuda.so", caches_memory));
  EXPECT_TRUE(has("/v/site-packages/cupy_backends/cuda/api/runtime.so", caches_memory));
  EXPECT_FALSE(has("/envs/jax/lib/site-packages/warp/bin/warp.so", caches_memory));
  EXPECT_TRUE(has("/v/site-packages/cuda/bindings/driver.so", binding));
  EXPECT_TRUE(has("/usr/lib/libnvoptix.so.1", hides_launches));
  EXPECT_TRUE(has("libcutensorMg", optional));
  EXPECT_FALSE(has("libcublas", optional));
  EXPECT_TRUE(package_has("Torch", prebuilt));
  EXPECT_TRUE(package_has("cupy-cuda12x", prebuilt));
  EXPECT_FALSE(package_has("torch-scatter", prebuilt));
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

const Frame kInductor = script("/v/site-packages/torch/_inductor/runtime/triton_heuristics.py", 909);
const Frame kModule = script("/v/site-packages/torch/nn/modules/module.py", 1);

TEST(Owners, CodeThatAFrameworkWroteAndCallsIsTheFrameworks) {
  const Frame launcher = script("<string>", 5);
  const Frame wrapper = script("/data/cache/ab/cabcdefghijklmnopqrstuvwxyz234567abcdefghijklmnopqrs.py", 88);
  for (const char* file : {"train.py", "<string>", "<stdin>", "<ipython-input-3-4f2a>"}) {
    EXPECT_EQ(own_place({launcher, native("_PyEval", "/usr/include/x.h", 1), kInductor, wrapper,
                         script("<eval_with_key>.3", 4), kModule, script(file, 6)}),
              std::string(file) + ":6");
  }
  EXPECT_EQ(own_place({script("<lambdifygenerated-1>", 2), script("<lambdifygenerated-1>", 3), kModule,
                       script("train.py", 6)}),
            "train.py:6");
}

TEST(Owners, CodeThatWasTypedIsTheUsers) {
  // A layer of a program that was given with -c, and a thread of it.
  EXPECT_EQ(own_place({script("<string>", 3), kModule, script("<string>", 9)}), "<string>:3");
  EXPECT_EQ(own_place({script("<string>", 3), script("/usr/lib/python3.12/threading.py", 9)}), "<string>:3");
  EXPECT_EQ(own_place({script("<string>", 1), script("runs_exec.py", 9)}), "<string>:1");
  for (const char* file : {"<stdin>", "<python-input-2>", "<ipython-input-3-4f2a>", "<timed exec>"})
    EXPECT_EQ(own_place({script(file, 3), kModule, script("embeds.py", 9)}), std::string(file) + ":3");
}

TEST(Owners, FallsBackToTheFrameworkButNeverToNvidia) {
  EXPECT_EQ(
      own_place({native("cudaMalloc"), script("/v/site-packages/vllm/run.py", 8), script("/v/bin/vllm", 3)}),
      "run.py:8");
  EXPECT_EQ(own_place({native("cudaMalloc")}), "none");
}

}  // namespace
}  // namespace cudatrace::stack
