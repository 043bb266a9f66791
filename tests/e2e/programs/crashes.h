// What the scenarios of a crash on the host share.
#pragma once

#include <cuda_runtime_api.h>
#include <sys/mman.h>

// The simulator keeps GPU memory where the host can read it; a real driver does not.
inline void hide_from_host(void* memory) { mprotect(memory, 4096, PROT_NONE); }

inline void use_cuda() { cudaFree(nullptr); }

inline volatile int* hidden_ints() {
  void* memory = nullptr;
  cudaMalloc(&memory, 4096);
  hide_from_host(memory);
  return static_cast<int*>(memory);
}

inline volatile int* volatile no_ints = nullptr;
