// Calls made in the wrong order, and captures that go wrong.
#include <cstdlib>
#include <thread>

#include "gpu.cuh"

SCENARIO(stale_error) {
  int* out = device_ints();
  cudaHostUnregister(&out);  // CAUSE
  store<<<1, 1>>>(out, 0);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());  // NOTICED
}

SCENARIO(bad_launch_is_checked_after_a_wait) {
  noop<<<1, 4096>>>();  // CAUSE
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
}

SCENARIO(error_is_checked_at_once) {
  int* out = device_ints();
  cudaHostUnregister(&out);
  SHOW(cudaGetLastError());
  store<<<1, 1>>>(out, 0);
  SHOW(cudaGetLastError());
}

SCENARIO(error_stays_on_its_thread) {
  int* out = device_ints();
  std::thread([&] { cudaHostUnregister(&out); }).join();
  store<<<1, 1>>>(out, 0);
  SHOW(cudaGetLastError());
}

SCENARIO(device_is_restored_during_exit) {
  at_static_destruction([] {
    int saved = -7;
    SHOW(cudaGetDevice(&saved));  // CAUSE
    SHOW(cudaSetDevice(saved));
  });
  device_ints();
}

SCENARIO(memory_is_freed_during_exit) {
  static int* data = nullptr;
  at_static_destruction([] {
    SHOW(cudaFree(data));  // CAUSE
  });
  data = device_ints();
}

SCENARIO(fork_after_init) {
  int count = 0;
  cudaGetDeviceCount(&count);  // CAUSE
  in_child([] {
    void* block = nullptr;
    SHOW(cudaMalloc(&block, 4096));  // NOTICED
  });
}

SCENARIO(visible_devices_set_too_late) {
  int count = 0;
  cudaGetDeviceCount(&count);  // CAUSE
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  store<<<1, 1>>>(device_ints(), 0);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(settings_change_before_a_fault) {
  int* out = device_ints();
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  store<<<1, 1>>>(out, kFar);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(broken_capture_is_instantiated) {
  device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  cudaStreamSynchronize(stream);  // CAUSE
  cudaStreamEndCapture(stream, &graph);
  SHOW(cudaGraphInstantiate(&executable, graph));
}

SCENARIO(other_thread_breaks_capture) {
  device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);  // RELATED
  noop<<<1, 1, 0, stream>>>();
  std::thread([] {
    pthread_setname_np(pthread_self(), "loader");
    void* pinned = nullptr;
    cudaMallocHost(&pinned, 4096);  // CAUSE
  }).join();
  noop<<<1, 1, 0, stream>>>();
  SHOW(cudaStreamEndCapture(stream, &graph));
}

SCENARIO(synchronize_breaks_capture) {
  device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);  // RELATED
  noop<<<1, 1, 0, stream>>>();
  cudaStreamSynchronize(stream);  // CAUSE
  SHOW(cudaStreamEndCapture(stream, &graph));
}

SCENARIO(default_stream_breaks_capture) {
  device_ints();
  cudaStream_t stream = new_stream(cudaStreamDefault);
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);  // RELATED
  noop<<<1, 1>>>();                                             // CAUSE
  SHOW(cudaStreamEndCapture(stream, &graph));
}

SCENARIO(event_query_breaks_capture) {
  device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);  // RELATED
  cudaEventRecord(event, stream);
  cudaEventQuery(event);  // CAUSE
  SHOW(cudaStreamEndCapture(stream, &graph));
}

SCENARIO(launch_escapes_capture) {
  int* total = device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);  // RELATED
  noop<<<1, 1, 0, stream>>>();
  add<<<1, 1>>>(total, 1);  // CAUSE
  SHOW(cudaStreamEndCapture(stream, &graph));
}
