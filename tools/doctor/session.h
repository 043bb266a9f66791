// A thin layer over the driver API for code that runs in a child process. The child's exit frees
// everything, so nothing here does: freeing could hang on the very GPU that is being checked.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "child/checked_call.h"
#include "kernels/images.h"
#include "kernels/reference.h"
#include "row.h"

namespace cudatrace::doctor {

using tools::CallFailed;
using tools::require_success;

// Starts CUDA and makes the GPU's primary context current.
CUcontext enter_gpu(int ordinal);

// Why the embedded machine code cannot be loaded here, or an empty string. Needs a loaded driver.
std::string why_no_machine_code(const Gpu& gpu);

struct Kernel {
  CUfunction function = nullptr;
  std::string name;

  template <typename... Arguments>
  CUresult try_launch(CUstream stream, unsigned blocks, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> addresses = {&arguments...};
    return CT_DRIVER(cuLaunchKernel)(function, blocks, 1, 1, kernels::kBlockSize, 1, 1, 0, stream,
                                     addresses.data(), nullptr);
  }

  // Launches the kernel and waits for it.
  template <typename... Arguments>
  void run(unsigned blocks, Arguments... arguments) const {
    require_success("launching " + name, try_launch(nullptr, blocks, arguments...));
    require_success("running " + name, CT_DRIVER(cuCtxSynchronize)());
  }
};

class Module {
 public:
  explicit Module(const char* image);
  // From machine code where there is some for this GPU and driver, and otherwise from PTX.
  Module(const kernels::Image& image, const Gpu& gpu);

  Kernel operator[](const char* name) const;

 private:
  CUmodule module_ = nullptr;
};

CUdeviceptr allocate(std::size_t bytes);

template <typename T>
CUdeviceptr upload(const std::vector<T>& values) {
  const CUdeviceptr memory = allocate(values.size() * sizeof(T));
  CT_CHECKED(cuMemcpyHtoD, memory, values.data(), values.size() * sizeof(T));
  // The copy may still be under way, and not every stream waits for it.
  CT_CHECKED(cuCtxSynchronize);
  return memory;
}

template <typename T>
std::vector<T> download(CUdeviceptr memory, std::size_t count) {
  std::vector<T> values(count);
  CT_CHECKED(cuMemcpyDtoH, values.data(), memory, count * sizeof(T));
  return values;
}

// A graph of all that `enqueue` puts on the stream.
CUgraphExec capture_graph(CUstream stream, const std::function<void()>& enqueue);
// Whether capture_graph can work, which takes a driver for CUDA 11.4.
bool driver_has_graphs();

}  // namespace cudatrace::doctor
