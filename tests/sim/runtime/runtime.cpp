// Finding the driver, devices and contexts, and the last error.
#include "runtime.h"

#include <dlfcn.h>

#include "export_table.h"

namespace sim {
namespace {

constexpr int kMaxDevices = 64;

struct Driver {
  int error = 0;
  decltype(&cuGetProcAddress) get_proc_address = nullptr;
  const ExportTable* table = nullptr;
  int version = 0;
  int device_count = 0;

  template <typename Pointer>
  Pointer find(const char* name, int since = 12000, cuuint64_t flags = 0) const {
    void* function = nullptr;
    get_proc_address(name, &function, since, flags, nullptr);
    return reinterpret_cast<Pointer>(function);
  }
};

thread_local cudaError_t last_error = cudaSuccess;
thread_local int thread_device = 0;
thread_local int resets_seen = 0;
constinit std::atomic<int> resets = 0;
constinit std::atomic<CUcontext> primary_contexts[kMaxDevices];

// The real cudart's own sequence of lookups.
Driver load_driver() {
  Driver driver;
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return {cudaErrorInsufficientDriver};
  void* lookup = dlsym(library, "cuGetProcAddress_v2");
  if (lookup == nullptr) return {cudaErrorInsufficientDriver};
  driver.get_proc_address = reinterpret_cast<decltype(&cuGetProcAddress)>(lookup);
  driver.find<void*>("", 0);
  driver.get_proc_address = driver.find<decltype(&cuGetProcAddress)>("cuGetProcAddress");
  if (driver.get_proc_address == nullptr) return {cudaErrorStubLibrary};
  driver.find<decltype(&cuDriverGetVersion)>("cuDriverGetVersion")(&driver.version);
  if (driver.version / 1000 < kRuntimeVersion / 1000) return {cudaErrorInsufficientDriver};

  driver.error = driver.find<decltype(&cuInit)>("cuInit")(0);
  if (driver.error != 0) return driver;
  const CUuuid id{"\x6b\xd5\xfb\x6c"};  // as the real one begins
  driver.find<decltype(&cuGetExportTable)>("cuGetExportTable")(reinterpret_cast<const void**>(&driver.table),
                                                               &id);
  driver.find<decltype(&cuDeviceGetCount)>("cuDeviceGetCount")(&driver.device_count);
  return driver;
}

const Driver& driver() {
  static const Driver loaded = load_driver();
  if (loaded.error != 0) throw RuntimeFailure{loaded.error};
  return loaded;
}

void check_ordinal(int device) {
  if (device >= 0 && device < driver().device_count) return;
  refuse(cudaErrorInvalidDevice, "Invalid device number " + std::to_string(device) +
                                     " provided, must be in the range of 0 to " +
                                     std::to_string(driver().device_count - 1));
}

void use_device(int device) {
  if (primary_contexts[device] == nullptr) {
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
    primary_contexts[device] = context;
  }
  DRIVER(cuCtxSetCurrent)(primary_contexts[device].load());
  thread_device = device;
  load_eagerly();
  resets_seen = resets;
}

// By now the driver has shut down, so these fail, as the real cudart's do.
[[gnu::destructor]] void release_contexts() {
  for (int device = 0; device < kMaxDevices; ++device) {
    if (primary_contexts[device] != nullptr) DRIVER(cuDevicePrimaryCtxRelease).attempt(device);
  }
}

const char* error_name(cudaError_t code) {
#define SIM_ERROR(name) \
  if (code == (name)) return #name;
#include "runtime_errors.inc"
  return "unrecognized error code";
}

}  // namespace

void refuse(cudaError_t code, const std::string& reason) {
  driver().table->log((reason + "\n").c_str());
  throw RuntimeFailure{code};
}

void* driver_function(const char* name, int version, cuuint64_t flags) {
  return driver().find<void*>(name, version, flags);
}

void* driver_function(const char* name, bool per_thread) {
  return driver_function(name, 12000, per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0);
}

void bind_context() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  if (context == nullptr || resets_seen != resets) use_device(thread_device);
}

cudaError_t remember(int code) {
  const auto error = static_cast<cudaError_t>(code);
  if (error != cudaErrorNotReady) last_error = error;
  return error;
}

}  // namespace sim

using namespace sim;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorName(cudaError_t code) { return error_name(code); }

const char* cudaGetErrorString(cudaError_t code) {
  if (code == cudaErrorIllegalAddress) return "an illegal memory access was encountered";
  return code == cudaSuccess ? "no error" : error_name(code);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = kRuntimeVersion;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  return without_context([&] { *version = driver().version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return without_context([&] { *count = driver().device_count; });
}

cudaError_t cudaGetDevice(int* device) {
  return without_context([&] {
    const CUresult result = DRIVER(cuCtxGetDevice).attempt(device);
    if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
      *device = thread_device;
    } else if (result != CUDA_SUCCESS) {
      throw RuntimeFailure{result};
    }
  });
}

cudaError_t cudaSetDevice(int device) {
  return without_context([&] {
    check_ordinal(device);
    use_device(device);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return without_context([&] {
    DRIVER(cuDeviceGetAttribute)(value, static_cast<CUdevice_attribute>(attribute), device);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return without_context([&] {
    check_ordinal(device);
    *properties = {};
    DRIVER(cuDeviceGetName)(properties->name, int{sizeof properties->name}, device);
    DRIVER(cuDeviceTotalMem)(&properties->totalGlobalMem, device);
    cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device);
    cudaDeviceGetAttribute(&properties->multiProcessorCount, cudaDevAttrMultiProcessorCount, device);
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return with_context([&] { DRIVER(cuCtxSetLimit)(static_cast<CUlimit>(limit), value); });
}

cudaError_t cudaDeviceSynchronize() {
  return with_context([] { DRIVER(cuCtxSynchronize)(); });
}

cudaError_t cudaDeviceReset() {
  return without_context([] {
    DRIVER(cuDevicePrimaryCtxReset)(thread_device);
    primary_contexts[thread_device] = nullptr;
    ++resets;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return without_context([&] {
    *function = driver_function(name, version, flags);
    if (status == nullptr) return;
    *status = *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, 12000, flags, status);
}
