// What abi_x86_64.S and the C++ code know of each other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace cudatrace::interpose {

// A call's arguments, whatever its signature: the registers, then more of the stack than any needs.
struct CallWords {
  std::array<std::uint64_t, 18> words;
  std::array<double, 2> floats;
};

using Word = std::uint64_t;
using ShortFunction = Word (*)(Word, Word, Word, Word, Word, Word);

struct LoaderStep {
  void* jump = nullptr;
  void* value = nullptr;  // returned if there is no jump
};

constexpr std::size_t kStubBytes = 16;
constexpr std::size_t kUnknownStubs = 512;
constexpr std::size_t kUnknownStubBytes = 32;
// The oldest version of dlsym in this processor's glibc.
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";

template <std::size_t... Index>
[[gnu::always_inline]] inline std::uint64_t forward(void* target, const CallWords& call,
                                                    std::index_sequence<Index...>) {
  using Function = std::uint64_t (*)(decltype(Index)..., double, double);
  return reinterpret_cast<Function>(target)(call.words[Index]..., call.floats[0], call.floats[1]);
}

[[gnu::always_inline]] inline std::uint64_t forward(void* target, const CallWords& call) {
  return forward(target, call, std::make_index_sequence<std::tuple_size_v<decltype(call.words)>>());
}

#pragma GCC visibility push(hidden)
extern "C" {
std::uint64_t ct_dispatch(CallWords* words, std::uint32_t stub, const void* caller);
Word ct_dispatch_short(Word a, Word b, Word c, Word d, Word e, Word f, std::uint32_t stub,
                       const void* caller);
LoaderStep ct_on_dlsym(void* handle, const char* name, const void* caller) noexcept;
LoaderStep ct_on_dlvsym(void* handle, const char* name, const char* version, const void* caller) noexcept;
LoaderStep ct_on_dlopen(const char* path, int flags, const void* caller) noexcept;
char* ct_on_dlerror() noexcept;
int ct_on_dlclose(void* handle);

extern char ct_looked_up_stubs[];
extern char ct_unknown_stubs[];
extern std::array<std::atomic<void*>, kUnknownStubs> ct_unknown_targets;
}
#pragma GCC visibility pop

}  // namespace cudatrace::interpose
