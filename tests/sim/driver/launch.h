// A checked kernel launch with its own copy of the arguments.
#pragma once

#include "evidence.h"
#include "module.h"

namespace sim {

struct Launch {
  const Context* context = nullptr;
  const Behaviour* behaviour = nullptr;
  std::vector<char> arguments;
  const char* cubin = nullptr;

  CUresult operator()(Progress& progress) const {
    last_access().reset();
    const CUresult result = behaviour->run({*context, progress}, arguments.data());
    record_fault(*context, result, *behaviour, cubin);
    return result;
  }
};

// Fails if the configuration is beyond the limits of the GPU or the kernel.
Launch prepare_launch(const Context& context, const CUDA_KERNEL_NODE_PARAMS& parameters);

}  // namespace sim
