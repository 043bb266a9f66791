// The processes that hold memory on a GPU, as NVML lists them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudatrace::machine {

struct GpuProcess {
  int pid = 0;       // in the host's numbering, which a container does not share
  std::string name;  // empty if unknown, and for another user's process
  std::uint64_t bytes = 0;
};

// `uuid` is "GPU-…". Empty without NVML.
std::vector<GpuProcess> gpu_processes(const std::string& uuid);

}  // namespace cudatrace::machine
