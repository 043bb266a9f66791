// The functions of NVIDIA's libraries as data, generated from their headers by scripts/generate_libraries.py.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace cudatrace::evidence::library {

enum class Library : std::uint8_t {
  cublas,
  cudnn,
  cufft,
  cusparse,
  cusolver,
  curand,
  nccl,
  nvrtc,
  nvjitlink
};

struct LibraryFacts {
  std::string_view name;
  std::string_view file;  // how its name begins
  std::string_view status;
  // The numbers after ".so." under which each function has the parameters that the table gives it.
  // `generate_libraries.py --older` compares another release's headers.
  int oldest;
  int newest;
};

constexpr auto kLibraries = std::to_array<LibraryFacts>({
    {"cuBLAS", "libcublas", "cublasStatus_t", 11, 13},
    {"cuDNN", "libcudnn", "cudnnStatus_t", 8, 9},
    {"cuFFT", "libcufft", "cufftResult", 10, 12},
    {"cuSPARSE", "libcusparse", "cusparseStatus_t", 11, 12},
    {"cuSOLVER", "libcusolver", "cusolverStatus_t", 11, 12},
    {"cuRAND", "libcurand", "curandStatus_t", 10, 10},
    {"NCCL", "libnccl", "ncclResult_t", 2, 2},
    {"NVRTC", "libnvrtc", "nvrtcResult", 11, 13},
    {"nvJitLink", "libnvJitLink", "nvJitLinkResult", 12, 13},
});

enum class Kind : std::uint8_t {
  integer,  // 32 bits, signed
  natural,  // 32 bits, unsigned
  wide,     // 64 bits, signed
  size,     // 64 bits, unsigned
  letter,
  enumeration,
  handle,
  stream,
  pointer,
  single,
  real,
  opaque,  // a struct passed by value
};

// scripts/library_facts.py gives these out.
enum class Duty : std::uint8_t {
  none,
  probes,    // whatever status it returns is an answer
  searches,  // for an algorithm, so "not supported" is an answer
  compiles,
  takes_algorithm,  // from here on, a success is of interest too
  sets_pointer_mode,
  destroys_handle,   // of those that have a pointer mode
  gives_last_error,  // and has no status
  gives_status,      // of work in the background, through its second parameter
};

// All names, each ended by a zero. The rows hold offsets into it.
extern const char kText[];

struct Parameter {
  std::uint16_t name;
  std::uint16_t type;  // without qualifiers: "float*"
  Kind kind;
  std::uint8_t place;  // among the words of CallWords, or among its floats
};
extern const Parameter kParameters[];

struct Function {
  std::uint32_t symbol;
  std::uint16_t first_parameter;
  std::uint8_t parameter_count;
  std::uint8_t words;  // the registers, and those on the stack
  Library library;
  Duty duty;

  const LibraryFacts& facts() const { return kLibraries.at(static_cast<std::size_t>(library)); }
  std::span<const Parameter> parameters() const { return {kParameters + first_parameter, parameter_count}; }
  // As programs write it.
  std::string_view name() const;
};

struct Enumerator {
  std::uint32_t type;
  std::uint32_t name;
  int value;
};

std::span<const Function> functions();  // sorted by symbol
std::span<const Enumerator> enumerators();

// By exported name. Null for a function that we do not know.
const Function* find_function(std::string_view symbol);
// Empty if the type has no such value.
std::string_view find_enumerator(std::string_view type, int value);

}  // namespace cudatrace::evidence::library
