#include "stack/libraries.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cudatrace::libraries {
namespace {

constexpr Owner nvidia = Owner::nvidia;
constexpr Owner system = Owner::system;
constexpr Owner framework = Owner::framework;

// A name is a file's, unless it starts with "*", for any part of a path inside site-packages, or with "=",
// for a package's. Only a file's name decides whose code it is. The first row that fits a file counts.
// clang-format off
constexpr auto kLibraries = std::to_array<Library>({
    {"libcublasLt", nvidia, 0, "cublasLt", "nvidia-cublas"},
    {"libcublas", nvidia, 0, "cublas", "nvidia-cublas"},
    {"libnvblas", nvidia, 0, "", "nvidia-cublas"},
    {"libcudart", nvidia, 0, "cuda", "nvidia-cuda-runtime"},
    {"libcudnn", nvidia, 0, "cudnn", "nvidia-cudnn"},
    {"libcudss", nvidia, 0, "cudss", "nvidia-cudss"},
    {"libcufft", nvidia, 0, "cufft", "nvidia-cufft"},
    {"libcufile", nvidia, optional, "cuFile", "nvidia-cufile"},
    {"libcupti", nvidia, 0, "cupti", "nvidia-cuda-cupti"},
    {"libcurand", nvidia, 0, "curand", "nvidia-curand"},
    {"libcusolver", nvidia, 0, "cusolver", "nvidia-cusolver"},
    {"libcusparseLt", nvidia, for_some_gpus, "cusparseLt", "nvidia-cusparselt"},
    {"libcusparse", nvidia, 0, "cusparse", "nvidia-cusparse"},
    {"libcutensornet", nvidia, 0, "cutensornet", "cutensornet"},
    {"libcutensor", nvidia, optional, "cutensor", "cutensor"},
    {"libnccl", nvidia, shares_memory, "nccl", "nvidia-nccl"},
    {"libnpp", nvidia, 0, "npp", "nvidia-npp"},
    {"libnvfatbin", nvidia, 0, "nvFatbin", "nvidia-nvfatbin"},
    {"libnvinfer", nvidia, 0, "", "tensorrt"},
    {"libnvJitLink", nvidia, 0, "nvJitLink", "nvidia-nvjitlink"},
    {"libnvjpeg", nvidia, 0, "nvjpeg", "nvidia-nvjpeg"},
    {"libnvrtc", nvidia, 0, "nvrtc", "nvidia-cuda-nvrtc"},
    {"libnvshmem", nvidia, for_some_gpus | shares_memory, "nvshmem", "nvidia-nvshmem"},
    {"libnvToolsExt", nvidia, optional, "nvtx", "nvidia-nvtx"},
    {"libnvvm", nvidia, 0, "nvvm", "nvidia-cuda-nvcc"},
    {"nvshmem_bootstrap_", nvidia, for_some_gpus}, {"nvshmem_transport_", nvidia, for_some_gpus},
    {"libcudensitymat", nvidia}, {"libcudla", nvidia}, {"libcustatevec", nvidia}, {"libnvcomp", nvidia},
    {"libnvimgcodec", nvidia}, {"libnvonnxparser", nvidia}, {"libnvperf_", nvidia}, {"libnvtiff", nvidia},
    {"libnvtx3interop", nvidia},

    {"libcuda.so", nvidia, of_driver, "cu", kDriver},
    {"libnvidia-ml", nvidia, of_driver | optional, "nvml", kDriver},
    {"libnvidia-nvvm", nvidia, of_driver, "", kDriver},
    {"libnvidia-ptxjitcompiler", nvidia, of_driver, "", kDriver},
    {"libnvoptix", nvidia, of_driver | hides_launches},
    {"libnvidia-", nvidia, of_driver}, {"libnvcuvid", nvidia, of_driver}, {"libcudadebugger", nvidia, of_driver},

    {"libffi", system, binding},
    {"libc.so", system}, {"libc-2.", system}, {"libm.so", system}, {"libpthread", system}, {"libdl.so", system},
    {"libdl-2.", system}, {"librt.so", system}, {"ld-linux", system}, {"ld-2.", system}, {"linux-vdso", system},
    {"libstdc++", system}, {"libc++", system}, {"libgcc_s", system}, {"libgomp", system}, {"libomp.", system},
    {"libiomp5", system}, {"libasan", system}, {"libtsan", system},

    {"python$", framework, interpreter}, {"python3", framework, interpreter}, {"libpython", framework, interpreter},
    {"libjvm.", framework}, {"libjli.", framework},
    {"_ctypes", framework, binding}, {"_cffi_backend", framework, binding}, {"*/cuda/bindings/", framework, binding},

    {"libc10_cuda", framework, of_pytorch | caches_memory},
    {"libtorch_cuda", framework, of_pytorch | prebuilt},
    {"libtorch_nvshmem", framework, of_pytorch | for_some_gpus},
    {"libc10", framework, of_pytorch}, {"libtorch.", framework, of_pytorch}, {"libtorch_", framework, of_pytorch},
    {"*/torch/_inductor/", framework, runs_made_code},
    {"=torch$", framework, prebuilt | runs_models}, {"=triton$", framework, runs_models},
    {"=torchvision$", framework, prebuilt}, {"=torchaudio$", framework, prebuilt},

    {"*jax", framework, caches_memory}, {"*xla", framework, caches_memory},
    {"=jaxlib$", framework, prebuilt}, {"=jax-cuda", framework, prebuilt}, {"=jax_cuda", framework, prebuilt},
    {"libtensorflow", framework}, {"*tensorflow", framework, caches_memory}, {"=tensorflow", framework, prebuilt},
    {"libonnxruntime", framework}, {"=onnxruntime", framework, prebuilt},
    {"*cupy", framework, caches_memory}, {"=cupy-cuda", framework, prebuilt},
    {"*paddle", framework, caches_memory}, {"=paddlepaddle", framework, prebuilt},
    {"*numba", framework, caches_memory},
});
// clang-format on

bool fits(std::string_view name, std::string_view pattern) {
  return pattern.ends_with('$') ? name == pattern.substr(0, pattern.size() - 1) : name.starts_with(pattern);
}

template <typename Test>
const Library* first(Test test) {
  const auto found = std::ranges::find_if(kLibraries, test);
  return found == kLibraries.end() ? nullptr : &*found;
}

}  // namespace

const Library* find(std::string_view path) {
  return first([name = file_name(path)](const Library& each) { return fits(name, each.name); });
}

const Library* exporter_of(std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of('_'), symbol.size()));
  return first([&](const Library& each) {
    if (each.symbols.empty() || symbol.size() <= each.symbols.size() || !symbol.starts_with(each.symbols))
      return false;
    // A new word must follow: curl_easy_init and cuda_helper are not NVIDIA's.
    const char next = symbol[each.symbols.size()];
    return (next < 'a' || next > 'z') && next != '_';
  });
}

bool has(std::string_view path, Trait trait) {
  if (const Library* file = find(path); file != nullptr && (file->traits & trait) != 0) return true;
  // The environment may well be named after a framework.
  if (const std::size_t packages = path.rfind("-packages/"); packages != std::string_view::npos)
    path.remove_prefix(packages);
  return std::ranges::any_of(kLibraries, [&](const Library& each) {
    return (each.traits & trait) != 0 && each.name.starts_with('*') && contains(path, each.name.substr(1));
  });
}

bool package_has(std::string_view name, Trait trait) {
  return std::ranges::any_of(kLibraries, [&, key = '=' + lower_case(name)](const Library& each) {
    return (each.traits & trait) != 0 && fits(key, each.name);
  });
}

}  // namespace cudatrace::libraries
