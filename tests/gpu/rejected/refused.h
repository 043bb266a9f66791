// One process that breaks the rule of each row of conditions.tsv. None of these errors is sticky.
#pragma once

#include <cstddef>
#include <functional>

#include <cuda.h>
#include <cuda_runtime.h>

// Prints the name on standard error before the call, so that findings can be told apart, and with the result
// on standard output after it. Given a name as its argument, the program makes only that call and fails.
void refused(const char* name, const std::function<int()>& call);
#define REFUSED(name, ...) refused(#name, [&] { return static_cast<int>((__VA_ARGS__)); })

// A copy of `value` with some members changed. It lasts to the end of the statement.
template <typename T>
struct Changed {
  T value;
  operator T*() { return &value; }  // NOLINT
};
#define WITH(good, ...)                 \
  [&] {                                 \
    Changed<decltype(good)> each{good}; \
    auto& it = each.value;              \
    __VA_ARGS__;                        \
    return each;                        \
  }()

constexpr std::size_t kMiB = 1 << 20;

char* device_bytes(std::size_t count);
// Whole pages of ordinary memory.
char* host_bytes(std::size_t count);
inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

void copies();
void arrays();
void textures();
void tensor_maps();
void memory();
void virtual_memory();
void settings();
void kernels();
