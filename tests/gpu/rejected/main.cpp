#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>

#include "refused.h"

namespace {
const char* only = nullptr;
}

void refused(const char* name, const std::function<int()>& call) {
  if (only != nullptr && std::strcmp(only, name) != 0) return;
  std::fprintf(stderr, "== %s\n", name);
  std::printf("%s %d\n", name, call());
  std::fflush(stdout);
  cudaGetLastError();
  if (only != nullptr) std::exit(1);
}

char* device_bytes(std::size_t count) {
  char* made = nullptr;
  cudaMalloc(&made, count);
  return made;
}

char* host_bytes(std::size_t count) {
  return static_cast<char*>(mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

int main(int count, char** arguments) {
  if (count > 1) only = arguments[1];
  cudaFree(nullptr);
  for (const auto group : {kernels, arrays, textures, tensor_maps, virtual_memory, memory, copies, settings})
    group();
}
