// Another tool's preload, which wraps a CUDA call and a libc call and forwards them by RTLD_NEXT.
#include <cstdio>

#include <dlfcn.h>
#include <unistd.h>

extern "C" int cudaFree(void* pointer) {
  std::puts("the second preload saw cudaFree");
  return reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "cudaFree"))(pointer);
}

extern "C" int usleep(useconds_t microseconds) {
  std::puts("the second preload saw usleep");
  return reinterpret_cast<int (*)(useconds_t)>(dlsym(RTLD_NEXT, "usleep"))(microseconds);
}
