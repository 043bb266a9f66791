#include <algorithm>
#include <cstdio>
#include <cstring>

#include <string_view>
#include <utility>
#include <vector>

#include <cuda.h>

#include "kernels.h"
#include "settings.h"

namespace {

using cpu_gpu::setting;
using Graph = std::vector<std::function<CUresult()>>;

Graph* capture = nullptr;

void* host(CUdeviceptr memory) { return reinterpret_cast<void*>(memory); }

// Does the work of a function or a kernel, with the fault that is planted there.
CUresult perform(
    const std::string& where, const std::function<void()>& work = [] {}, void* output = nullptr) {
  const std::string fault = cpu_gpu::fault_at(where);
  if (fault.empty() || fault == "corrupt") {
    work();
    if (!fault.empty()) static_cast<unsigned char*>(output)[2] ^= 0x10;
    return CUDA_SUCCESS;
  }
  return fault == "skip" ? CUDA_SUCCESS : static_cast<CUresult>(std::stoi(fault));
}

CUresult copy(const char* where, void* to, const void* from, std::size_t bytes) {
  return perform(
      where, [&] { std::memcpy(to, from, bytes); }, to);
}

template <typename T, typename Value>
CUresult answer(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned) { return perform("cuInit"); }
CUresult cuDriverGetVersion(int* version) { return answer(version, setting("CPU_GPU_CUDA", 13000)); }
CUresult cuDeviceGetCount(int* count) { return answer(count, setting("CPU_GPU_COUNT", 1)); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return answer(bytes, 1 << 30); }
CUresult cuDeviceCanAccessPeer(int* reachable, CUdevice, CUdevice) { return answer(reachable, 1); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::snprintf(name, length, "Processor");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int target = setting("CPU_GPU_SM", 90);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return answer(value, target / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return answer(value, target % 10);
  return answer(value, attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return perform("cuDevicePrimaryCtxRetain"); }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuCtxEnablePeerAccess(CUcontext, unsigned) { return CUDA_SUCCESS; }
CUresult cuCtxDisablePeerAccess(CUcontext) { return CUDA_SUCCESS; }

CUresult cuMemGetInfo(std::size_t* free_bytes, std::size_t* total) {
  *free_bytes = 8 << 20;
  return cuDeviceTotalMem(total, 0);
}

CUresult cuMemAlloc(CUdeviceptr* memory, std::size_t bytes) {
  return perform("cuMemAlloc", [&] { *memory = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1)); });
}

CUresult cuMemAllocHost(void** memory, std::size_t bytes) { return answer(memory, std::malloc(bytes)); }

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  return copy("cuMemcpyHtoD", host(to), from, bytes);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return copy("cuMemcpyDtoH", to, host(from), bytes);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return copy("cuMemcpyDtoD", host(to), host(from), bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream) {
  return copy("cuMemcpyHtoDAsync", host(to), from, bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream) {
  return copy("cuMemcpyDtoHAsync", to, host(from), bytes);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, std::size_t bytes) {
  return copy("cuMemcpyPeer", host(to), host(from), bytes);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, std::size_t count) {
  return perform(
      "cuMemsetD32", [&] { std::fill_n(static_cast<unsigned*>(host(to)), count, value); }, host(to));
}

CUresult cuModuleLoadData(CUmodule*, const void* image) {
  const std::string_view text = static_cast<const char*>(image);
  if (text.find("\n.version ") != std::string_view::npos) return perform("load_ptx");
  const bool usable = setting("CPU_GPU_CUDA", 13000) >= 13000 && setting("CPU_GPU_SM", 90) >= 75 &&
                      setting("CUDA_FORCE_PTX_JIT", 0) == 0;
  return usable ? perform("load_machine_code") : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  if (const CUresult planted = perform(std::string("loading ") + name)) return planted;
  *function = reinterpret_cast<CUfunction>(const_cast<cpu_gpu::Kernel*>(cpu_gpu::find_kernel(name)));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream, void** arguments, void**) {
  const auto* kernel = reinterpret_cast<const cpu_gpu::Kernel*>(function);
  const auto launch = [kernel, work = kernel->bind(blocks, arguments),
                       output = *static_cast<void**>(arguments[kernel->output])] {
    return perform(kernel->name, work, output);
  };
  if (capture == nullptr) return launch();
  capture->emplace_back(launch);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream*, unsigned) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return answer(&capture, new Graph); }

CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  return answer(graph, reinterpret_cast<CUgraph>(std::exchange(capture, nullptr)));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return answer(executable, reinterpret_cast<CUgraphExec>(graph));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  return perform("cuGraphLaunch", [&] {
    for (const auto& node : *reinterpret_cast<Graph*>(graph)) node();
  });
}
