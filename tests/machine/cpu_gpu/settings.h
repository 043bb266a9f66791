// A driver and an NVML whose GPU is the processor, so that the doctor's checks really compute and can
// be made to go wrong. The simulated driver of tests/sim runs no device code. Variables set it up:
//
//   CPU_GPU_COUNT, CPU_GPU_SM, CPU_GPU_CUDA   1, 90 and 13000 by default
//   CPU_GPU_UNCORRECTED, CPU_GPU_UNREPAIRED   what NVML says of the memory
//   CPU_GPU_HOLDER                            a process that NVML lists; the parent by default
//   CPU_GPU_FAULT=WHERE:HOW                   WHERE is a function, a kernel or "loading KERNEL". HOW is
//                                             corrupt, skip, hang, crash, or an error number.
#pragma once

#include <cstdlib>
#include <string>

#include <unistd.h>

namespace cpu_gpu {

inline int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

// Hangs or crashes if that is the fault planted at `where`. Otherwise returns the fault, if any.
inline std::string fault_at(const std::string& where) {
  const char* variable = std::getenv("CPU_GPU_FAULT");
  const std::string fault = variable != nullptr ? variable : "";
  if (!fault.starts_with(where + ":")) return {};
  std::string how = fault.substr(where.size() + 1);
  if (how == "hang") sleep(120);
  if (how == "crash") std::abort();
  return how;
}

}  // namespace cpu_gpu
