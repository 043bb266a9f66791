// The two APIs of CUDA, which number their errors alike.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudatrace::driver {

// scripts/generate_api.py tells a function's family by its return type.
enum class Family : std::uint8_t { driver, runtime };

struct FamilyFacts {
  std::string_view file;           // how the name of its library begins
  const char* names = nullptr;     // the library's function that names a status
  const char* explains = nullptr;  // and the one that describes it
};

constexpr auto kFamilies = std::to_array<FamilyFacts>({
    {"libcuda.so"},
    {"libcudart", "cudaGetErrorName", "cudaGetErrorString"},
});

constexpr const FamilyFacts& facts_of(Family family) { return kFamilies[static_cast<std::size_t>(family)]; }

}  // namespace cudatrace::driver
