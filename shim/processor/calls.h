// What stubs_x86_64.S and the C++ code know of each other.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

namespace cudatrace::interpose {

using Word = std::uint64_t;

// A call's arguments, whatever its signature. Its words are numbered from the registers on to the stack.
struct CallWords {
  static constexpr std::size_t kRegisters = 6;

  std::array<Word, kRegisters> registers;
  Word* stack;  // where the caller put the rest
  std::array<double, 8> floats;

  Word& at(std::size_t word) { return word < kRegisters ? registers[word] : stack[word - kRegisters]; }
  template <typename T>
  T read(std::size_t word) {
    T value;
    std::memcpy(static_cast<void*>(&value), &at(word), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
  void write(std::size_t word, Word value) { at(word) = value; }
  void write(std::size_t word, const void* value) { at(word) = reinterpret_cast<Word>(value); }
};

using ShortFunction = Word (*)(Word, Word, Word, Word, Word, Word);

struct LoaderStep {
  void* jump = nullptr;
  void* value = nullptr;  // returned if there is no jump
};

constexpr std::size_t kStubBytes = 16;
constexpr std::size_t kLibraryStubs = 8192;
constexpr std::size_t kUnknownStubs = 512;
constexpr std::size_t kUnknownStubBytes = 32;
// The oldest version of dlsym in this processor's glibc.
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";

#pragma GCC visibility push(hidden)
extern "C" {
// Calls `target` with these arguments, of which an even number of words are on the stack.
Word ct_forward(void* target, const CallWords* words, std::size_t stack_words);
Word ct_dispatch(CallWords* words, std::uint32_t stub, const void* caller);
Word ct_dispatch_short(Word a, Word b, Word c, Word d, Word e, std::uint32_t stub);
Word ct_dispatch_library(CallWords* words, std::uint32_t stub, const void* caller);
LoaderStep ct_on_dlsym(void* handle, const char* name, const void* caller) noexcept;
LoaderStep ct_on_dlvsym(void* handle, const char* name, const char* version, const void* caller) noexcept;
LoaderStep ct_on_dlopen(const char* path, int flags, const void* caller) noexcept;
char* ct_on_dlerror() noexcept;
int ct_on_dlclose(void* handle);
int ct_on_dladdr(const void* address, void* info) noexcept;

extern char ct_looked_up_stubs[];
extern char ct_library_stubs[];
extern char ct_unknown_stubs[];
extern std::array<std::atomic<void*>, kUnknownStubs> ct_unknown_targets;
}
#pragma GCC visibility pop

}  // namespace cudatrace::interpose
