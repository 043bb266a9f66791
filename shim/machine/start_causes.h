// The known reasons why CUDA does not start, each judged from the machine's facts alone.
#pragma once

#include <string>

#include "machine/driver_check.h"
#include "machine/machine_facts.h"

namespace cudatrace::machine {

struct Cause {
  std::string summary;
  std::string fix;
};

Cause find_cause(const StartFailure& failure, const MachineFacts& facts);

// The file that holds the runtime, with the package that owns it.
std::string runtime_place(const StartFailure& failure);

}  // namespace cudatrace::machine
