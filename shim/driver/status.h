// What a call returned. A number means something only within its API: 2 is "out of memory" to CUDA alone.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudatrace::driver {

// scripts/generate_api.py tells a function's family by its return type.
enum class Family : std::uint8_t { driver, runtime, cublas, cufft, nccl };

struct FamilyFacts {
  std::string_view name;
  std::string_view file;           // how the name of its library begins
  const char* names = nullptr;     // the library's function that names a status
  const char* explains = nullptr;  // and the one that describes it
};

constexpr auto kFamilies = std::to_array<FamilyFacts>({
    {"CUDA", "libcuda.so"},
    {"CUDA", "libcudart", "cudaGetErrorName", "cudaGetErrorString"},
    {"cuBLAS", "libcublas", "cublasGetStatusName", "cublasGetStatusString"},
    {"cuFFT", "libcufft"},
    {"NCCL", "libnccl", nullptr, "ncclGetErrorString"},
});

constexpr const FamilyFacts& facts_of(Family family) { return kFamilies[static_cast<std::size_t>(family)]; }
constexpr bool is_cuda(Family family) { return family <= Family::runtime; }

struct Status {
  Family family = Family::driver;
  int number = 0;

  bool ok() const { return number == 0; }
  // The only form of it that may be compared with CUDA's errors. Another family's failures are below -1,
  // where CUDA has none, and stay apart from each other.
  int cuda_error() const { return ok() || is_cuda(family) ? number : -2 - (number & 0xFFFFFF); }
};

}  // namespace cudatrace::driver
