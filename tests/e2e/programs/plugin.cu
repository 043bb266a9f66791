// A library with device code, as a Python extension or a JNI library is. It is built for several targets.
#include <cstdio>
#include <thread>

template <typename T, int kValue>
__global__ void store(T* out, long offset) {
  out[offset] = kValue;
}

__global__ void spin(int milliseconds) {
  for (const unsigned long start = clock64(); clock64() - start < milliseconds * 1'900'000UL;) {
  }
}

extern "C" {

void plugin_launch(long offset) {
  int* out = nullptr;
  const cudaError_t allocated = cudaMalloc(&out, 4096);
  std::printf("cudaMalloc -> %d\n", allocated);
  std::fputs("about to launch\n", stderr);
  if (allocated == cudaSuccess) store<int, 7><<<1, 1>>>(out, offset);  // LAUNCH
}

int plugin_run(long offset) {
  plugin_launch(offset);
  const cudaError_t launched = cudaGetLastError();
  return launched != cudaSuccess ? launched : cudaDeviceSynchronize();
}

// As PyTorch's autograd engine does, it works on a thread that has no Python frames.
int plugin_run_backward(long offset) {
  int result = 0;
  std::thread([&] {
    pthread_setname_np(pthread_self(), "pt_autograd_0");
    result = plugin_run(offset);
  }).join();
  return result;
}

int plugin_runtime_version() {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return version;
}

int plugin_set_device(int device) { return cudaSetDevice(device); }

// Host.java's native methods. The first two arguments are the JNI environment and the class.
int Java_Host_run(void*, void*, long offset) { return plugin_run(offset); }

int Java_Host_spin(void*, void*, int milliseconds) {
  spin<<<1, 1>>>(milliseconds);
  return cudaDeviceSynchronize();
}

}  // extern "C"
