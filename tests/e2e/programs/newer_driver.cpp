// Programs that use a driver's newest functions, and ones that cudatrace cannot know.
#include <cstdlib>
#include <cstring>
#include <string>

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "newer_calls.h"
#include "scenario.h"

namespace {

constexpr long kFar = 1L << 42;
constexpr const char* kStore = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 out, .param .u64 offset) { ret; })";

struct Gpu {
  Gpu() {
    CUcontext context = nullptr;
    CUmodule module = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoadData(&module, kStore);
    cuModuleGetFunction(&function, module, "store");
    cuMemAlloc(&out, 4096);
    cuStreamCreate(&stream, 0);
  }

  void** arguments(long at) {
    offset = at;
    return pointers;
  }
  CUresult store(long at) {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments(at), nullptr);
  }

  CUgraph end_capture() const {
    CUgraph graph = nullptr;
    size_t nodes = 0;
    SHOW(cuStreamEndCapture(stream, &graph));
    cuGraphGetNodes(graph, nullptr, &nodes);
    SHOW(nodes);
    return graph;
  }

  void replay(CUgraph graph) const {
    CUgraphExec executable = nullptr;
    SHOW(cuGraphInstantiate(&executable, graph, 0));
    cuGraphLaunch(executable, stream);
    SHOW(cuCtxSynchronize());
  }

  CUfunction function = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr out = 0;
  long offset = 0;
  void* pointers[2] = {&out, &offset};
};

void* driver() { return dlopen("libcuda.so.1", RTLD_NOW); }

void look_up_spares(int count) {
  for (int i = 0; i < count; ++i) {
    if (dlsym(driver(), ("cuSpare" + std::to_string(1000 + i).substr(1)).c_str()) == nullptr) std::abort();
  }
}

// The scenario's argument names the route.
void* find_function(const char* name) {
  const std::string route = argument();
  void* function = nullptr;
  if (route == "no-stub-left") look_up_spares(1000);
  if (route == "dlsym" || route == "no-stub-left") return dlsym(driver(), name);
  if (route == "dlvsym") return dlvsym(dlopen("libcuda.so.9", RTLD_NOW), name, "libcuda.so.9");
  if (route == "proc-address") cuGetProcAddress(name, &function, 12000, 0, nullptr);
  if (route == "entry-point") cudaGetDriverEntryPointByVersion(name, &function, 12000, 0, nullptr);
  if (route == "newer-version") cuGetProcAddress("cuLaunchKernel", &function, kFutureVersion, 0, nullptr);
  if (route.ends_with(".so")) {
    const auto find =
        reinterpret_cast<void* (*)(const char*)>(dlsym(dlopen(route.c_str(), RTLD_NOW), "find"));
    return find(name);
  }
#ifdef LINKED
  if (route == "linked")
    return std::strcmp(name, "cuTileRun") == 0 ? reinterpret_cast<void*>(cuTileRun)
                                               : reinterpret_cast<void*>(cuStreamRecord);
#endif
  return function;
}

}  // namespace

#define FIND(name) reinterpret_cast<decltype(&(name))>(find_function(#name))

SCENARIO(unknown_call_faults) {
  Gpu gpu;
  const auto run = FIND(cuTileRun);
  gpu.store(0);
  SHOW(cuCtxSynchronize());
  run(gpu.function, gpu.stream, gpu.arguments(kFar));
  gpu.store(0);
  SHOW(cuCtxSynchronize());
}

SCENARIO(unknown_call_begins_capture) {
  Gpu gpu;
  const auto begin = FIND(cuStreamRecord);
  gpu.store(0);
  SHOW(begin(gpu.stream));
  SHOW(gpu.store(1));
  sleep_ms(kFaultArrivesMs);  // for the watchdog
  SHOW(gpu.store(2));
  gpu.replay(gpu.end_capture());
}

SCENARIO(unknown_calls_only_looked_up) {
  Gpu gpu;
  look_up_spares(300);
  SHOW(FIND(cuTileRun) != nullptr);
  gpu.store(kFar);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(unknown_call_has_finished) {
  Gpu gpu;
  SHOW(FIND(cuTileRun)(gpu.function, gpu.stream, gpu.arguments(0)));
  SHOW(cuCtxSynchronize());
  gpu.store(kFar);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(recapture_then_fault) {
  Gpu gpu;
  cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  gpu.store(0);
  gpu.store(1);
  CUgraph graph = gpu.end_capture();
  gpu.replay(graph);
  SHOW(cuStreamBeginRecaptureToGraph(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL, graph, nullptr, nullptr));
  SHOW(gpu.store(2));
  SHOW(gpu.store(kFar));  // CAUSE
  gpu.replay(gpu.end_capture());
}

SCENARIO(capture_to_graphics) {
  Gpu gpu;
  SHOW(cuStreamBeginCaptureToCig(gpu.stream, nullptr));
  SHOW(gpu.store(0));
  SHOW(cuStreamEndCaptureToCig(gpu.stream));
  gpu.store(kFar);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(copy_with_attributes_faults) {
  Gpu gpu;
  CUdeviceptr gate = 0;
  CUdeviceptr source = 0;
  CUmemGenericAllocationHandle memory = 0;
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  constexpr size_t kBytes = 2 << 20;
  cuMemAddressReserve(&source, kBytes, 0, 0, 0);
  cuMemCreate(&memory, kBytes, &kind, 0);
  cuMemMap(source, kBytes, 0, memory, 0);
  cuMemSetAccess(source, kBytes, &access, 1);
  cuMemAllocHost(reinterpret_cast<void**>(&gate), sizeof(int));
  *reinterpret_cast<volatile int*>(gate) = 0;
  cuStreamWaitValue32(gpu.stream, gate, 1, CU_STREAM_WAIT_VALUE_EQ);
  cuMemcpyWithAttributesAsync(gpu.out, source, 1234, nullptr, gpu.stream);  // CAUSE
  gpu.store(0);
  cuMemUnmap(source, kBytes);
  __atomic_store_n(reinterpret_cast<int*>(gate), 1, __ATOMIC_RELEASE);
  SHOW(cuCtxSynchronize());
}
