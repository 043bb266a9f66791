// Why CUDA cannot start on this machine.
#pragma once

#include <string>

#include "machine/machine_facts.h"
#include "report/finding.h"

namespace cudatrace::machine {

struct StartFailure {
  int code = 0;                 // 3, 34, 35, 36, 100, 802, 803, 804, 999 and the like
  std::string driver_path;      // empty if no libcuda is loaded
  int driver_version = 0;       // 13000; 0 if unknown
  std::string runtime_path;     // cudart, or the file that it is linked into; empty if unknown
  int runtime_version = 0;      // 13000; 0 if unknown
  std::string runtime_package;  // "torch 2.9.0"; looked up from `runtime_path` if empty
};

// A `driver-unavailable` error, without a stack. Makes no CUDA call.
Finding explain_start_failure(const StartFailure& failure);
// The same for a machine that `facts` describes. It looks at nothing else.
Finding explain_start_failure(const StartFailure& failure, const MachineFacts& facts);

}  // namespace cudatrace::machine
