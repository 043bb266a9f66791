// Launches, kernels' attributes, symbols and names.
#include <cstdio>

#include "refused.h"

__constant__ float gains[16];
__device__ int counter;

__global__ void scale(float* data) { data[threadIdx.x] *= gains[counter]; }
__global__ void __cluster_dims__(2) paired() {}
__global__ void talk() { std::printf("%s", ""), free(malloc(1)); }

__global__ void roomy(float* out, int pick) {
  volatile float scratch[125'000];
  scratch[pick] = 1;
  *out = scratch[pick / 2];
}

__global__ void boundless(float* out, int pick) {
  volatile float scratch[131'000];
  scratch[pick] = 1;
  *out = scratch[pick / 2];
}

__global__ void linger() {
  for (const long long start = clock64(); clock64() - start < 100'000'000;) {
  }
}

namespace {

constexpr char kCode[] = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .global .align 4 .u32 _ZN6tuning5limitE;
.visible .entry _Z5halvePf(.param .u64 data) { ret; }
.visible .entry _Z4fillIfEvPT_(.param .u64 data) { ret; }
.visible .entry add_rows() { ret; }
)";

void on_host(float* /*data*/) {}

void launches(float* data) {
  void* arguments[] = {&data};
  REFUSED(zero_grid, scale<<<0, 32>>>(data), cudaGetLastError());
  REFUSED(too_many_threads, scale<<<1, dim3(64, 32)>>>(data), cudaGetLastError());
  REFUSED(deep_grid, scale<<<dim3(1, 1, 65536), 32>>>(data), cudaSuccess);
  REFUSED(shared_size, scale<<<1, 32, 65536>>>(data), cudaGetLastError());
  REFUSED(cluster_grid, paired<<<3, 32>>>(), cudaGetLastError());
  REFUSED(cooperative_grid, cudaLaunchCooperativeKernel(scale, 50000, 256, arguments));
  REFUSED(launch_host_function, cudaLaunchKernel(on_host, 1, 1, arguments));
  REFUSED(launch_null, cudaLaunchKernel(static_cast<void*>(nullptr), 1, 1, arguments));
  REFUSED(local_beyond_limit, boundless<<<1, 1>>>(data, 3), cudaGetLastError());

  std::size_t free_bytes = 0, total = 0;
  cudaMemGetInfo(&free_bytes, &total);
  char* ballast = device_bytes(free_bytes / 2);
  REFUSED(local_memory, roomy<<<1, 1>>>(data, 3), cudaGetLastError());
  REFUSED(limit_stack_memory, cudaDeviceSetLimit(cudaLimitStackSize, 500'000));
  cudaFree(ballast);
}

void attributes() {
  int blocks = 0;
  cudaFuncAttributes all;
  REFUSED(opt_in_size, cudaFuncSetAttribute(scale, cudaFuncAttributeMaxDynamicSharedMemorySize, 300000));
  REFUSED(carveout, cudaFuncSetAttribute(scale, cudaFuncAttributePreferredSharedMemoryCarveout, 65536));
  REFUSED(fixed_cluster, cudaFuncSetAttribute(paired, cudaFuncAttributeRequiredClusterWidth, 4));
  REFUSED(read_only_attribute, cudaFuncSetAttribute(scale, static_cast<cudaFuncAttribute>(4), 4));
  REFUSED(kernel_cache, cudaFuncSetCacheConfig(scale, static_cast<cudaFuncCache>(9)));
  REFUSED(attributes_of_host_function, cudaFuncGetAttributes(&all, on_host));
  REFUSED(occupancy_no_threads, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, scale, 0, 0));
  talk<<<1, 1>>>();
  cudaDeviceSynchronize();
  REFUSED(limit_heap_late, cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 * kMiB));
  REFUSED(limit_printf_late, cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 64 * kMiB));
}

void symbols() {
  static float host_gains[32];
  void* found = nullptr;
  cudaGetSymbolAddress(&found, gains);
  const void* on_device = found;
  REFUSED(symbol_by_name, cudaMemcpyToSymbol("gains", host_gains, 4));
  REFUSED(symbol_of_host, cudaMemcpyToSymbol(host_gains, host_gains, 4));
  REFUSED(symbol_by_address, cudaMemcpyToSymbol(&counter, host_gains, 4));
  REFUSED(symbol_on_device, cudaMemcpyFromSymbol(host_gains, on_device, 4));
  REFUSED(symbol_address_by_name, cudaGetSymbolAddress(&found, "counter"));
  REFUSED(symbol_too_long, cudaMemcpyToSymbol(gains, host_gains, sizeof host_gains));
  REFUSED(symbol_offset, cudaMemcpyFromSymbolAsync(host_gains, gains, 16, 60));
  REFUSED(symbol_kind, cudaMemcpyToSymbol(gains, host_gains, 4, 0, cudaMemcpyDeviceToHost));
  REFUSED(symbol_as_pointer, cudaMemcpy(gains, host_gains, 4, cudaMemcpyHostToDevice));
  REFUSED(symbol_filled, cudaMemset(&counter, 0, 4));
}

void names(float* data) {
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUfunction function = nullptr;
  CUkernel kernel = nullptr;
  CUdeviceptr global = 0;
  REFUSED(module_missing, cuModuleLoad(&module, "no-such-file.cubin"));
  cuModuleLoadData(&module, kCode);
  cuLibraryLoadData(&library, kCode, nullptr, nullptr, 0, nullptr, nullptr, 0);
  REFUSED(name_mangled, cuModuleGetFunction(&function, module, "halve"));
  REFUSED(name_template, cuLibraryGetKernel(&kernel, library, "fill<float>"));
  REFUSED(name_misspelt, cuModuleGetFunction(&function, module, "addRows"));
  REFUSED(name_absent, cuModuleGetFunction(&function, module, "transpose"));
  REFUSED(name_of_global, cuModuleGetGlobal(&global, nullptr, module, "limit"));
  cuModuleGetFunction(&function, module, "_Z5halvePf");
  void* arguments[] = {&data};
  std::size_t size = sizeof data;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &data, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, nullptr};
  REFUSED(cu_no_arguments, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  REFUSED(cu_arguments_twice, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, extra));
}

void unfinished_event() {
  cudaEvent_t start = nullptr, stop = nullptr;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaEventRecord(start);
  linger<<<1, 1>>>();
  cudaEventRecord(stop);
  float time = 0;
  REFUSED(event_unfinished, cudaEventElapsedTime(&time, start, stop));
  cudaDeviceSynchronize();
}

}  // namespace

void kernels() {
  auto* data = reinterpret_cast<float*>(device_bytes(4096));
  launches(data);
  attributes();
  symbols();
  names(data);
  unfinished_event();
}
