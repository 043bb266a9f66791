#include "machine/cuda_library.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/text.h"
#include "machine/machine_facts.h"
#include "machine/package.h"
#include "machine/system_files.h"

namespace cudatrace::machine {
namespace {

// Where one name starts with another, the longer comes first.
constexpr auto kKinds = std::to_array<LibraryKind>({
    {"libcublasLt", "cublasLt", "nvidia-cublas"},
    {"libcublas", "cublas", "nvidia-cublas"},
    {"libnvblas", "", "nvidia-cublas"},
    {"libcudart", "cuda", "nvidia-cuda-runtime"},
    {"libcudnn", "cudnn", "nvidia-cudnn"},
    {"libcudss", "cudss", "nvidia-cudss"},
    {"libcufft", "cufft", "nvidia-cufft"},
    {"libcufile", "cuFile", "nvidia-cufile"},
    {"libcupti", "cupti", "nvidia-cuda-cupti"},
    {"libcurand", "curand", "nvidia-curand"},
    {"libcusolver", "cusolver", "nvidia-cusolver"},
    {"libcusparseLt", "cusparseLt", "nvidia-cusparselt"},
    {"libcusparse", "cusparse", "nvidia-cusparse"},
    {"libcutensor", "cutensor", "cutensor"},
    {"libnccl", "nccl", "nvidia-nccl"},
    {"libnpp", "npp", "nvidia-npp"},
    {"libnvfatbin", "nvFatbin", "nvidia-nvfatbin"},
    {"libnvinfer", "", "tensorrt"},
    {"libnvJitLink", "nvJitLink", "nvidia-nvjitlink"},
    {"libnvjpeg", "nvjpeg", "nvidia-nvjpeg"},
    {"libnvrtc", "nvrtc", "nvidia-cuda-nvrtc"},
    {"libnvshmem", "nvshmem", "nvidia-nvshmem"},
    {"libnvToolsExt", "nvtx", "nvidia-nvtx"},
    {"libnvvm", "nvvm", "nvidia-cuda-nvcc"},
    {"libnvidia-ml", "nvml", ""},
    {"libnvidia-nvvm", "", ""},
    {"libnvidia-ptxjitcompiler", "", ""},
    {"libcuda", "cu", ""},
});

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

}  // namespace

std::string_view library_stem(std::string_view path) {
  const std::string_view name = file_name(path);
  return name.substr(0, name.find(".so"));
}

std::string_view library_major(std::string_view path) {
  std::string_view rest = file_name(path).substr(library_stem(path).size());
  if (!rest.starts_with(".so.")) return {};
  rest.remove_prefix(4);
  return rest.substr(0, rest.find('.'));
}

const LibraryKind* kind_of_library(std::string_view path) {
  if (!contains(file_name(path), ".so")) return nullptr;
  const std::string_view stem = library_stem(path);
  for (const LibraryKind& kind : kKinds) {
    // Most have companions with longer names, but libcuda starts the names of other people's libraries.
    if (kind.stem == "libcuda" ? stem == kind.stem : stem.starts_with(kind.stem)) return &kind;
  }
  return nullptr;
}

const LibraryKind* kind_of_symbol(std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of('_'), symbol.size()));
  for (const LibraryKind& kind : kKinds) {
    if (kind.symbols.empty() || symbol.size() <= kind.symbols.size() || !symbol.starts_with(kind.symbols))
      continue;
    // A new word must follow: curl_easy_init and cuda_helper are not NVIDIA's.
    const char next = symbol[kind.symbols.size()];
    if (!is_lower(next) && next != '_') return &kind;
  }
  return nullptr;
}

std::string library_release(const std::string& path) {
  std::string version = version_in_name(path);
  // "12" and "11.0" are names of interfaces, but a driver release may have just one dot too.
  if (std::count(version.begin(), version.end(), '.') >= 2 || version.find('.') == 3) return version;
  const std::optional<Package> package = owning_package(path);
  return package && package->name.starts_with("nvidia") ? package->version : "";
}

std::string describe_library(const std::string& path) {
  const std::string release = library_release(path);
  return fmt::format("{}{}{} from {}", library_stem(path), release.empty() ? "" : " ", release,
                     resolved_path(folder_of(path)));
}

}  // namespace cudatrace::machine
