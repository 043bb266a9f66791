// The validation kernels, compiled from their own source for the processor.
#pragma once

#include <functional>
#include <string>

namespace cpu_gpu {

struct Kernel {
  std::string name;
  int output;  // the parameter that points to its results
  // Copies the arguments, and returns the work of the launch.
  std::function<std::function<void()>(unsigned blocks, void** arguments)> bind;
};

// Null for an unknown name.
const Kernel* find_kernel(const std::string& name);

}  // namespace cpu_gpu
