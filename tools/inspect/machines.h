// The GPUs and the driver that files are judged against.
#pragma once

#include <string>
#include <vector>

#include "machine/code_check.h"

namespace cudatrace::inspect {

struct Machine {
  std::vector<machine::Gpu> gpus;  // one of each compute capability
  int driver_version = 0;          // 0: any driver that is new enough
  // No GPU was named and none is present, so `gpus` lists the known ones and no verdict is a failure.
  bool overview = false;

  machine::Platform platform(const machine::Gpu& gpu) const;
  // The driver that the GPU takes, if this one is older than the GPU itself; otherwise 0.
  int driver_needed_by(const machine::Gpu& gpu) const;
};

// From the values of --gpu and --driver. Without GPUs it asks this machine's driver. Throws BadInput.
Machine choose_machine(const std::vector<std::string>& gpus, const std::string& driver);

}  // namespace cudatrace::inspect
