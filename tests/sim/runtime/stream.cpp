// Streams, events, capture and handles for other processes.
#include <bit>

#include "runtime.h"

cudaError_t cudaStreamCreate(cudaStream_t* stream) { FORWARD(cuStreamCreate, stream, 0); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  FORWARD(cuStreamCreate, stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { FORWARD(cuStreamDestroy, stream); }

cudaError_t cudaStreamQuery(cudaStream_t stream) { FORWARD(cuStreamQuery, stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { FORWARD(cuStreamSynchronize, stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  FORWARD(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  FORWARD(cuLaunchHostFunc, stream, function, data);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { FORWARD(cuEventCreate, event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  FORWARD(cuEventCreate, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { FORWARD(cuEventDestroy, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { FORWARD(cuEventRecord, event, stream); }

cudaError_t cudaEventQuery(cudaEvent_t event) { FORWARD(cuEventQuery, event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  FORWARD(cuEventElapsedTime, milliseconds, start, end);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { FORWARD(cuEventSynchronize, event); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  FORWARD(cuStreamBeginCapture, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  FORWARD(cuStreamEndCapture, stream, graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  FORWARD(cuStreamIsCapturing, stream, reinterpret_cast<CUstreamCaptureStatus*>(status));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  FORWARD(cuThreadExchangeStreamCaptureMode, reinterpret_cast<CUstreamCaptureMode*>(mode));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  FORWARD(cuIpcGetMemHandle, reinterpret_cast<CUipcMemHandle*>(handle), sim::address_of(pointer));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  FORWARD(cuIpcOpenMemHandle, reinterpret_cast<CUdeviceptr*>(pointer), std::bit_cast<CUipcMemHandle>(handle),
          flags);
}

SIM_PER_THREAD_VARIANT(cudaStreamQuery, cudaStreamQuery_ptsz)
SIM_PER_THREAD_VARIANT(cudaStreamSynchronize, cudaStreamSynchronize_ptsz)
SIM_PER_THREAD_VARIANT(cudaStreamWaitEvent, cudaStreamWaitEvent_ptsz)
SIM_PER_THREAD_VARIANT(cudaLaunchHostFunc, cudaLaunchHostFunc_ptsz)
SIM_PER_THREAD_VARIANT(cudaEventRecord, cudaEventRecord_ptsz)
SIM_PER_THREAD_VARIANT(cudaStreamBeginCapture, cudaStreamBeginCapture_ptsz)
SIM_PER_THREAD_VARIANT(cudaStreamEndCapture, cudaStreamEndCapture_ptsz)
SIM_PER_THREAD_VARIANT(cudaStreamIsCapturing, cudaStreamIsCapturing_ptsz)
