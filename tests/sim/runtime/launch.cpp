// The calls that nvcc generates to register and launch kernels, and their public relatives.
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "runtime.h"

namespace sim {
namespace {

struct FatBinary {
  const void* wrapper = nullptr;
  CUlibrary library = nullptr;
};

struct Kernel {
  FatBinary* binary = nullptr;
  const char* name = nullptr;
  CUkernel handle = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::map<const void*, Kernel> kernels;
};

Registry& registry() {
  static auto* const value = new Registry;
  return *value;
}

struct Configuration {
  uint3 grid;
  uint3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local Configuration pushed_configuration;

CUlibrary library_of(FatBinary& binary) {
  if (binary.library == nullptr) {
    DRIVER(cuLibraryLoadData)(&binary.library, binary.wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  return binary.library;
}

CUkernel as_kernel(const void* host_function) {
  return reinterpret_cast<CUkernel>(kernel_handle(host_function));
}

}  // namespace

void load_eagerly() {
  const char* mode = std::getenv("CUDA_MODULE_LOADING");
  if (mode == nullptr || std::string_view(mode) != "EAGER") return;
  const std::lock_guard lock(registry().mutex);
  for (auto& [host_function, kernel] : registry().kernels) {
    CUmodule module = nullptr;
    const CUresult result = DRIVER(cuLibraryGetModule).attempt(&module, library_of(*kernel.binary));
    // Code for another GPU is an error only once it is launched.
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NO_BINARY_FOR_GPU) {
      DRIVER(cuCtxSetCurrent)(nullptr);
      throw RuntimeFailure{result};
    }
  }
}

CUfunction kernel_handle(const void* host_function) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(host_function);
  // An unknown address may be a CUkernel, so the driver gets to judge it.
  if (found == registry().kernels.end()) return static_cast<CUfunction>(const_cast<void*>(host_function));
  Kernel& kernel = found->second;
  if (kernel.handle == nullptr)
    DRIVER(cuLibraryGetKernel)(&kernel.handle, library_of(*kernel.binary), kernel.name);
  return reinterpret_cast<CUfunction>(kernel.handle);
}

const void* host_function_of(CUkernel handle) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& [host_function, kernel] : registry().kernels) {
    if (kernel.handle == handle) return host_function;
  }
  throw RuntimeFailure{cudaErrorInvalidDeviceFunction};
}

}  // namespace sim

using namespace sim;

extern "C" {

FatBinary* __cudaRegisterFatBinary(const void* wrapper) { return new FatBinary{wrapper}; }

void __cudaRegisterFatBinaryEnd(FatBinary*) {}

char __cudaInitModule(FatBinary*) { return 1; }

void __cudaRegisterVar(FatBinary*) {}

void __cudaRegisterFunction(FatBinary* binary, const void* host_function, char*, const char* name) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels[host_function] = {binary, name};
}

void __cudaUnregisterFatBinary(FatBinary* binary) {
  if (binary->library != nullptr) DRIVER(cuLibraryUnload).attempt(binary->library);
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().kernels, [&](const auto& entry) { return entry.second.binary == binary; });
  delete binary;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  pushed_configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  *grid = pushed_configuration.grid;
  *block = pushed_configuration.block;
  *shared_bytes = pushed_configuration.shared_bytes;
  *stream = pushed_configuration.stream;
  return cudaSuccess;
}

// The handle is opaque to the program, so the host-side address serves.
cudaError_t __cudaGetKernel(const void** kernel, const void* host_function) {
  *kernel = host_function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  FORWARD(cuLaunchKernel, kernel_handle(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z,
          shared_bytes, stream, arguments, nullptr);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
  FORWARD(cuLaunchCooperativeKernel, kernel_handle(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z,
          shared_bytes, stream, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* kernel, void** arguments) {
  const dim3 grid = given->gridDim;
  const dim3 block = given->blockDim;
  const CUlaunchConfig config{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(given->dynamicSmemBytes),
                              given->stream,
                              reinterpret_cast<CUlaunchAttribute*>(given->attrs),
                              given->numAttrs};
  FORWARD(cuLaunchKernelEx, &config, kernel_handle(kernel), arguments, nullptr);
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* kernel) {
  FORWARD(cuKernelGetFunction, function, as_kernel(kernel));
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  FORWARD(cuKernelSetAttribute, static_cast<CUfunction_attribute>(attribute), value, as_kernel(kernel), 0);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  *attributes = {};
  FORWARD(cuKernelGetAttribute, &attributes->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, as_kernel(kernel), 0);
}

SIM_PER_THREAD_VARIANT(__cudaLaunchKernel, __cudaLaunchKernel_ptsz)
SIM_PER_THREAD_VARIANT(cudaLaunchKernel, cudaLaunchKernel_ptsz)
SIM_PER_THREAD_VARIANT(cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz)
SIM_PER_THREAD_VARIANT(cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz)
