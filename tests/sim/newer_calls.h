// Functions of the simulated driver that the toolkit's cuda.h does not declare.
#pragma once

#include <cuda.h>

extern "C" {

// These are in later toolkits.
CUresult cuStreamBeginRecaptureToGraph(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                       void* callback, void* data);
CUresult cuStreamBeginCaptureToCig(CUstream stream, void* parameters);
CUresult cuStreamEndCaptureToCig(CUstream stream);
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, void* attributes,
                                     CUstream stream);

// These are in none, and stand for what a future driver adds. The first two launch one thread of a kernel.
CUresult cuTileRun(CUfunction function, CUstream stream, void** arguments);
CUresult cuLaunchKernel_v9(CUfunction function, CUstream stream, void** arguments);
CUresult cuStreamRecord(CUstream stream);  // begins a capture
}

// From this version on, cuGetProcAddress answers "cuLaunchKernel" with cuLaunchKernel_v9.
constexpr int kFutureVersion = 19000;
