#include "newer_calls.h"

#include "capture.h"

// The command list is a graph that is thrown away. It takes kernels only.
CUresult cuStreamBeginCaptureToCig(CUstream stream, void* /*parameters*/) {
  return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

CUresult cuStreamEndCaptureToCig(CUstream stream) {
  CUgraph graph = nullptr;
  if (const CUresult result = cuStreamEndCapture(stream, &graph); result != CUDA_SUCCESS) return result;
  return sim::call([&] {
    for (const sim::Node* node : sim::graph_at(graph).nodes)
      sim::require(node->type == CU_GRAPH_NODE_TYPE_KERNEL, CUDA_ERROR_NOT_SUPPORTED);
    sim::destroy_graph(sim::graph_at(graph));
  });
}

CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, void* /*attributes*/,
                                     CUstream stream) {
  return cuMemcpyAsync(to, from, bytes, stream);
}

CUresult cuTileRun(CUfunction function, CUstream stream, void** arguments) {
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

CUresult cuLaunchKernel_v9(CUfunction function, CUstream stream, void** arguments) {
  return cuTileRun(function, stream, arguments);
}

CUresult cuStreamRecord(CUstream stream) {
  return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

// cuSpare000 to cuSpare999, each with an address of its own, are more than cudatrace has stubs for.
asm(R"(
  .pushsection .text
  .irpc a, 0123456789
  .irpc b, 0123456789
  .irpc c, 0123456789
  .globl cuSpare\a\b\c
  .type cuSpare\a\b\c, @function
cuSpare\a\b\c:
  xorl %eax, %eax
  ret
  .endr
  .endr
  .endr
  .popsection
)");
