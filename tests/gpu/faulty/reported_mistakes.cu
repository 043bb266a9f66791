// Mistakes of the kinds that public bug reports tell of. The first argument chooses one.
#include <cstdio>
#include <string>
#include <thread>

#include <cuda.h>
#include <dlfcn.h>

__global__ void combine(float* out) { out[blockIdx.z] = 1; }

// Pinning is tried as an optimisation, and its error is cleared through another copy of cudart.
void host_register(float* data, const char* other_runtime) {
  alignas(4096) static char cache[8192];
  void* other = dlopen(other_runtime, RTLD_NOW | RTLD_LOCAL);
  cudaHostRegister(cache, sizeof cache, 0);
  if (cudaHostRegister(cache, sizeof cache, 0) != cudaSuccess)  // host_register
    reinterpret_cast<cudaError_t (*)()>(dlsym(other, "cudaGetLastError"))();
  combine<<<1, 1>>>(data);
}

// A rank that got no tokens, whose error shows at a later check.
void zero_grid(float* data, int tokens) {
  combine<<<(tokens + 255) / 256, 256>>>(data);  // zero_grid
  combine<<<1, 1>>>(data);
}

void too_many_threads(float* data, int heads, int batch) {
  combine<<<1, dim3(heads, batch)>>>(data);  // too_many_threads
}

// The driver's answer is only logged.
void grid_limit_ignored(float* data, int batch) {
  cudaFunction_t function = nullptr;
  cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(combine));
  void* given[] = {&data};
  std::printf("%d\n", cuLaunchKernel(function, 1, 1, batch, 1, 1, 1, 0, 0, given, 0));  // grid_limit_ignored
  cudaDeviceSynchronize();
}

// A task goes on on another thread, as a goroutine may.
void no_context_on_thread() {
  CUcontext context = nullptr;
  CUdeviceptr made = 0;
  cuCtxCreate(&context, nullptr, 0, 0);
  std::thread([&] { std::printf("%d\n", cuMemAlloc(&made, 64)); }).join();  // no_context_on_thread
}

int main(int /*count*/, char** arguments) {
  const std::string mistake = arguments[1];
  float* data = nullptr;
  if (mistake == "no_context_on_thread") {
    cuInit(0);
    no_context_on_thread();
    return 0;
  }
  cudaMalloc(&data, 1 << 20);
  if (mistake == "host_register") host_register(data, arguments[2]);
  if (mistake == "zero_grid") zero_grid(data, 0);
  if (mistake == "too_many_threads") too_many_threads(data, 40, 32);
  if (mistake == "grid_limit_ignored") grid_limit_ignored(data, 65536);
  std::printf("%d\n", cudaGetLastError());
}
