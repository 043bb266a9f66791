#include "session.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::doctor {

CUcontext enter_gpu(int ordinal) {
  tools::load_driver();
  CT_CHECKED(cuInit, 0);
  CUdevice device = 0;
  CT_CHECKED(cuDeviceGet, &device, ordinal);
  CUcontext context = nullptr;
  CT_CHECKED(cuDevicePrimaryCtxRetain, &context, device);
  CT_CHECKED(cuCtxSetCurrent, context);
  return context;
}

std::string why_no_machine_code(const Gpu& gpu) {
  const auto& targets = kernels::kMachineCodeTargets;
  // sm_101 was renamed sm_110, and does not run sm_100's code.
  const bool covered = !(gpu.major == 10 && gpu.minor == 1) && std::ranges::any_of(targets, [&](int target) {
    return target / 10 == gpu.major && target % 10 <= gpu.minor;
  });
  if (!covered) return fmt::format("cudatrace has no machine code for sm_{}{}", gpu.major, gpu.minor);
  if (driver::version() / 1000 < CUDA_VERSION / 1000) {
    return fmt::format("cudatrace's machine code needs a driver for CUDA {}", CUDA_VERSION / 1000);
  }
  return {};
}

Module::Module(const char* image) { CT_CHECKED(cuModuleLoadData, &module_, image); }

Module::Module(const kernels::Image& image, const Gpu& gpu)
    : Module(why_no_machine_code(gpu).empty() ? image.machine_code : image.ptx) {}

Kernel Module::operator[](const char* name) const {
  Kernel kernel{.name = name};
  require_success("loading " + kernel.name, CT_DRIVER(cuModuleGetFunction)(&kernel.function, module_, name));
  return kernel;
}

CUdeviceptr allocate(std::size_t bytes) {
  CUdeviceptr memory = 0;
  require_success("allocating " + format_bytes(bytes), CT_DRIVER(cuMemAlloc)(&memory, bytes));
  return memory;
}

bool driver_has_graphs() { return driver::symbol("cuGraphInstantiateWithFlags") != nullptr; }

CUgraphExec capture_graph(CUstream stream, const std::function<void()>& enqueue) {
  CT_CHECKED(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  enqueue();
  CUgraph graph = nullptr;
  CT_CHECKED(cuStreamEndCapture, stream, &graph);
  CUgraphExec executable = nullptr;
  CT_CHECKED(cuGraphInstantiateWithFlags, &executable, graph, 0);
  return executable;
}

}  // namespace cudatrace::doctor
