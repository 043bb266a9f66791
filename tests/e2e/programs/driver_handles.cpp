// Dead and foreign handles, through the driver API. A scenario prints how many calls the driver refused,
// so a dead handle that cudatrace passed on by itself shows as a difference from the plain run.
#include <cstring>
#include <thread>

#include <cuda.h>

#include "scenario.h"

namespace {

constexpr const char* kPtx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }";

// cudatrace's other questions, as about a kernel's parameters, may be refused for other reasons.
struct Refusals {
  Refusals() {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
  }
  ~Refusals() { SHOW(count); }

  void listen() {
    const auto on_log = [](void* self, CUlogLevel, char* text, size_t) {
      static_cast<Refusals*>(self)->count +=
          std::strstr(text, "INVALID_HANDLE") != nullptr || std::strstr(text, "from cuGraph") != nullptr;
    };
    cuLogsRegisterCallback(on_log, this, nullptr);
  }

  CUcontext context = nullptr;
  int count = 0;
};

CUfunction load(CUmodule& module) {
  CUfunction function = nullptr;
  cuModuleLoadData(&module, kPtx);
  cuModuleGetFunction(&function, module, "idle");
  return function;
}

CUresult launch(CUfunction function, CUstream stream = nullptr) {
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
}

CUstream new_stream() {
  CUstream stream = nullptr;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

}  // namespace

SCENARIO(kernel_of_unloaded_module) {
  Refusals refusals;
  CUmodule module = nullptr;
  CUfunction function = load(module);  // MADE
  cuModuleUnload(module);              // RELATED
  refusals.listen();
  SHOW(launch(function));  // CAUSE
}

SCENARIO(kernel_of_unloaded_library) {
  Refusals refusals;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  cuLibraryGetKernel(&kernel, library, "idle");  // MADE
  cuLibraryUnload(library);                      // RELATED
  refusals.listen();
  SHOW(launch(reinterpret_cast<CUfunction>(kernel)));  // CAUSE
}

SCENARIO(graph_holds_unloaded_kernel) {
  Refusals refusals;
  CUmodule module = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CUstream stream = new_stream();
  CUfunction function = load(module);  // MADE
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  launch(function, stream);
  cuStreamEndCapture(stream, &graph);
  cuModuleUnload(module);  // RELATED
  refusals.listen();
  SHOW(cuGraphInstantiate(&executable, graph, 0));  // CAUSE
}

SCENARIO(module_unloaded_twice) {
  Refusals refusals;
  CUmodule module = nullptr;
  load(module);                  // MADE
  cuModuleUnload(module);        // RELATED
  SHOW(cuModuleUnload(module));  // CAUSE
}

SCENARIO(destroyed_stream_in_launch_config) {
  Refusals refusals;
  CUmodule module = nullptr;
  CUfunction function = load(module);
  CUstream capturing = new_stream();
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, new_stream()};  // MADE
  cuStreamDestroy(config.hStream);                                 // RELATED
  cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_RELAXED);
  refusals.listen();
  SHOW(cuLaunchKernelEx(&config, function, nullptr, nullptr));  // CAUSE
}

SCENARIO(graph_destroyed_twice) {
  Refusals refusals;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  cuGraphCreate(&graph, 0);  // MADE
  cuGraphDestroy(graph);     // RELATED
  refusals.listen();
  SHOW(cuGraphDestroy(graph));  // CAUSE
  SHOW(cuGraphInstantiate(&executable, graph, 0));
}

SCENARIO(stream_of_destroyed_context) {
  Refusals refusals;
  CUcontext context = nullptr;
  cuCtxCreate(&context, nullptr, 0, 0);
  CUstream stream = new_stream();  // MADE
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  cuCtxDestroy(context);  // RELATED
  refusals.listen();
  SHOW(cuStreamSynchronize(stream));  // CAUSE
}

SCENARIO(stream_of_released_context) {
  Refusals refusals;
  CUstream stream = new_stream();     // MADE
  cuDevicePrimaryCtxRelease(0);       // RELATED
  SHOW(cuStreamSynchronize(stream));  // CAUSE
}

SCENARIO(current_context_destroyed_by_another_thread) {
  Refusals refusals;
  CUcontext context = nullptr;
  CUdeviceptr data = 0;
  cuCtxCreate(&context, nullptr, 0, 0);                // MADE
  std::thread([&] { cuCtxDestroy(context); }).join();  // RELATED
  SHOW(cuMemAlloc(&data, 256));                        // CAUSE
}

SCENARIO(kernel_of_another_context) {
  Refusals refusals;
  CUmodule module = nullptr;
  CUcontext other = nullptr;
  CUfunction function = load(module);  // RELATED
  cuCtxCreate(&other, nullptr, 0, 0);
  SHOW(launch(function));  // CAUSE
}
