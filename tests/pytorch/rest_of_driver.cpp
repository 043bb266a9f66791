// What PyTorch's allocator insists on finding beside the simulated driver: NVML, and an answer to each lookup
// of a function. It is loaded before the simulated runtime.
#include <cstdint>
#include <cstdlib>

#include <dlfcn.h>
#include <unistd.h>

namespace {

constexpr int kNotSupported = 801;

struct Process {
  unsigned pid;
  std::uint64_t bytes;
};

int unsupported() { return kNotSupported; }

}  // namespace

extern "C" {

int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, std::uint64_t flags,
                                     int* status) {
  void* runtime = dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD);
  const auto next = reinterpret_cast<decltype(&cudaGetDriverEntryPointByVersion)>(dlsym(runtime, __func__));
  const int result = next(name, function, version, flags, nullptr);
  if (*function == nullptr) *function = reinterpret_cast<void*>(unsupported);
  if (status != nullptr) *status = 0;
  return result;
}

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* /*name*/, void** device) {
  static int only;
  *device = &only;
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* name, void** device) {
  return nvmlDeviceGetHandleByUUID(name, device);
}

// This process and, if OTHER_PROCESS_MIB is set, process 1.
int nvmlDeviceGetComputeRunningProcesses(void* /*device*/, unsigned* count, Process* processes) {
  const char* other = std::getenv("OTHER_PROCESS_MIB");
  processes[0] = {static_cast<unsigned>(getpid()), 0};
  processes[1] = {1, other != nullptr ? std::strtoull(other, nullptr, 10) << 20 : 0};
  *count = other != nullptr ? 2 : 1;
  return 0;
}

int nvmlDeviceGetNvLinkRemoteDeviceType() { return unsupported(); }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return unsupported(); }
int nvmlSystemGetCudaDriverVersion_v2() { return unsupported(); }
}
