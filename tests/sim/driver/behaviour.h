// What a kernel does on the simulated GPU. No device code is interpreted: kernels are known by name.
#pragma once

#include <string_view>

#include "device.h"
#include "queue.h"

namespace sim {

struct Parameter {
  size_t offset;
  size_t size;
};

// One try at running a kernel.
struct Execution {
  const Context& context;
  Progress& progress;
};

struct Behaviour {
  std::vector<Parameter> parameters;
  std::function<CUresult(Execution, const char* arguments)> run;
  int static_shared_bytes = 0;
  int registers = 16;
  int launch_bound = kMaxThreadsPerBlock;

  size_t argument_bytes() const {
    return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
  }
  int max_threads() const { return std::min(launch_bound, kRegistersPerBlock / registers); }
};

// The name may be mangled. An unknown kernel has no parameters and does nothing.
const Behaviour& behaviour_of(std::string_view name);

}  // namespace sim
