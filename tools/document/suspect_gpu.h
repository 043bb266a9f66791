// Whether the faults of several runs keep to one GPU, as those of a failing card do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

struct SuspectGpu {
  std::string uuid;                       // its beginning: enough to find it, and for CUDA_VISIBLE_DEVICES
  std::vector<const Process*> processes;  // of each run, the one that faulted first
};

// Empty where the program explains the faults as well as a card would; docs/reports.md has the rule.
std::optional<SuspectGpu> suspect_gpu(const Job& job);

}  // namespace cudatrace::tools
