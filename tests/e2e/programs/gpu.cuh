// Set-up that the runtime scenarios share.
#pragma once

#include "kernels.cuh"
#include "scenario.h"

// A real driver unmaps a block of this size as soon as it is freed; smaller ones share a mapping.
constexpr size_t kLargeBytes = 256 << 20;
// Long enough that the kernel is still running when the scenario ends.
constexpr int kLongMs = 5000;

// Loading a kernel can wait for the ones that are running, which would undo a scenario's overlap.
inline void load_kernels() {
  cudaFuncAttributes attributes;
  for (const void* kernel :
       {(void*)noop, (void*)add, (void*)store, (void*)store_after, (void*)spin, (void*)await_flag}) {
    cudaFuncGetAttributes(&attributes, kernel);
  }
}

inline int* device_ints(size_t bytes = 4096) {
  int* data = nullptr;
  cudaMalloc(&data, bytes);
  cudaMemset(data, 0, sizeof *data);
  load_kernels();
  cudaDeviceSynchronize();
  return data;
}

// Two words for await_flag.
inline volatile int* host_flags() {
  int* flags = nullptr;
  cudaMallocHost(&flags, 2 * sizeof *flags);
  flags[0] = flags[1] = 0;
  return flags;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, flags);
  return stream;
}

// Makes `later` wait for what is now in `earlier`.
inline void order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event);
  cudaEventDestroy(event);
}

inline int read_int(const int* data) {
  int value = -1;
  cudaDeviceSynchronize();
  cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

template <typename Body>
cudaGraph_t capture(cudaStream_t stream, Body body,
                    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, mode);
  body();
  SHOW(cudaStreamEndCapture(stream, &graph));
  return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t exec = nullptr;
  SHOW(cudaGraphInstantiate(&exec, graph));
  return exec;
}

// A launch of one thread a block, with one attribute.
struct LaunchWith : cudaLaunchConfig_t {
  LaunchWith(cudaLaunchAttributeID id, unsigned blocks, cudaStream_t on = nullptr)
      : cudaLaunchConfig_t{blocks, 1, 0, on, &attribute, 1}, attribute{id} {}

  cudaLaunchAttribute attribute;
};
