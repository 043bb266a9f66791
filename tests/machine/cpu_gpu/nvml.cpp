#include <cstdint>

#include "settings.h"

struct Process {
  unsigned pid;
  std::uint64_t bytes;
};

extern "C" {

int nvmlInit_v2() { return cpu_gpu::fault_at("nvmlInit").empty() ? 0 : 18; }

int nvmlDeviceGetHandleByUUID(const char*, void** device) {
  static int only;
  *device = &only;
  return 0;
}

int nvmlDeviceGetTotalEccErrors(void*, int kind, int, std::uint64_t* count) {
  *count = kind == 0 ? 3 : cpu_gpu::setting("CPU_GPU_UNCORRECTED", 0);
  return 0;
}

int nvmlDeviceGetRemappedRows(void*, unsigned*, unsigned*, unsigned*, unsigned* failed) {
  *failed = cpu_gpu::setting("CPU_GPU_UNREPAIRED", 0);
  return 0;
}

// One process that exists, and one of another container whose use of memory is not known.
int nvmlDeviceGetComputeRunningProcesses(void*, unsigned* count, Process* processes) {
  processes[0] = {99'999'999, UINT64_MAX};
  processes[1] = {static_cast<unsigned>(cpu_gpu::setting("CPU_GPU_HOLDER", getppid())),
                  std::uint64_t{3} << 29};
  *count = 2;
  return 0;
}
}
