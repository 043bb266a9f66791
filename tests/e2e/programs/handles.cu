// Calls that an earlier call has set up to fail, through the runtime.
#include <thread>

#include "gpu.cuh"

// Only its simulated twin waits.
__global__ void scatter_after(const int* index, int* out, int) { out[*index] = 1; }

namespace {

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  return event;
}

cudaGraph_t small_graph() {
  cudaStream_t stream = new_stream();
  return capture(stream, [&] { noop<<<1, 1, 0, stream>>>(); });
}

// Two streams and an event, with kernels loaded so that nothing but the mistake can break a capture.
struct Pair {
  Pair() { load_kernels(); }
  void begin() const { cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal); }
  cudaError_t end() { return cudaStreamEndCapture(origin, &graph); }

  cudaStream_t origin = new_stream();
  cudaStream_t side = new_stream();
  cudaEvent_t event = new_event();
  cudaGraph_t graph = nullptr;
};

struct Buffer {
  ~Buffer() { cudaFree(data); }
  int* data = device_ints();
};

}  // namespace

SCENARIO(destroyed_stream) {
  cudaStream_t stream = new_stream();  // MADE
  noop<<<1, 1, 0, stream>>>();
  cudaStreamDestroy(stream);    // RELATED
  noop<<<1, 1, 0, stream>>>();  // CAUSE
  SHOW(cudaStreamSynchronize(stream));
}

SCENARIO(event_destroyed_twice) {
  cudaEvent_t event = new_event();  // MADE
  cudaEventDestroy(event);          // RELATED
  SHOW(cudaEventDestroy(event));    // CAUSE
}

SCENARIO(event_destroyed_after_many) {
  static cudaEvent_t events[20000];
  for (cudaEvent_t& each : events) each = new_event();
  cudaEvent_t event = new_event();  // MADE
  for (cudaEvent_t each : events) cudaEventDestroy(each);
  cudaEventDestroy(event);       // RELATED
  SHOW(cudaEventRecord(event));  // CAUSE
}

SCENARIO(destroyed_graph) {
  cudaGraph_t graph = small_graph();  // MADE
  cudaGraphDestroy(graph);            // RELATED
  instantiate(graph);                 // CAUSE
}

SCENARIO(destroyed_executable) {
  cudaGraphExec_t executable = instantiate(small_graph());  // MADE
  cudaGraphExecDestroy(executable);                         // RELATED
  SHOW(cudaGraphLaunch(executable, nullptr));               // CAUSE
}

SCENARIO(handles_outlive_reset) {
  cudaEvent_t event = new_event();  // MADE
  cudaStream_t stream = new_stream();
  cudaDeviceReset();             // RELATED
  SHOW(cudaEventRecord(event));  // CAUSE
  SHOW(cudaStreamDestroy(stream));
}

SCENARIO(memory_outlives_reset) {
  int* data = device_ints(kLargeBytes);  // MADE
  cudaDeviceReset();                     // RELATED
  SHOW(cudaMemset(data, 0, 4));          // CAUSE
}

SCENARIO(kernel_uses_memory_after_reset) {
  int* data = device_ints(kLargeBytes);
  cudaDeviceReset();                       // RELATED
  store<<<1, 1>>>(data, kLargeBytes / 8);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(event_of_another_gpu) {
  cudaEvent_t event = new_event();  // RELATED
  cudaSetDevice(1);
  SHOW(cudaEventRecord(event, new_stream()));  // CAUSE
}

SCENARIO(null_event) {
  SHOW(cudaEventRecord(nullptr));  // CAUSE
}

SCENARIO(uninitialised_stream) {
  SHOW(cudaStreamSynchronize(reinterpret_cast<cudaStream_t>(0x1230)));  // CAUSE
}

SCENARIO(own_ipc_handle) {
  cudaIpcMemHandle_t handle;
  void* view = nullptr;
  SHOW(cudaIpcGetMemHandle(&handle, device_ints()));                          // RELATED
  SHOW(cudaIpcOpenMemHandle(&view, handle, cudaIpcMemLazyEnablePeerAccess));  // CAUSE
}

SCENARIO(healthy_handles_are_reused_across_threads) {
  const auto churn = [] {
    for (int i = 0; i < 500; ++i) {
      cudaStream_t stream = new_stream();
      order(nullptr, stream);
      noop<<<1, 1, 0, stream>>>();
      cudaStreamDestroy(stream);
    }
  };
  std::thread other(churn);
  churn();
  other.join();
  SHOW(cudaDeviceSynchronize());
  store<<<1, 1, 0, new_stream()>>>(device_ints(), 0);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(pool_memory_is_recycled_under_a_kernel) {
  int *index = nullptr, *out = device_ints();
  cudaStream_t user = new_stream(), owner = new_stream();
  cudaMallocAsync(&index, 4, owner);
  cudaStreamSynchronize(owner);
  if (argument()[0] == 'i') {
    scatter_after<<<1, 1, 0, user>>>(index, out, 500);  // CAUSE
  } else {
    store_after<<<1, 1, 0, user>>>(index, kFar, 500);  // CAUSE
  }
  cudaFreeAsync(index, owner);  // FREED
  cudaStreamSynchronize(owner);
  cudaMallocAsync(&index, 4, owner);
  add<<<1, 1, 0, owner>>>(index, 1 << 30);  // RELATED
  cudaStreamSynchronize(owner);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(index_is_overwritten_under_a_kernel) {
  int *index = device_ints(), *out = device_ints();
  scatter_after<<<1, 1, 0, new_stream()>>>(index, out, 500);  // CAUSE
  add<<<1, 1, 0, new_stream()>>>(index, 1 << 30);             // RELATED
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(unjoined_branch) {
  Pair pair;
  int* total = device_ints();
  cudaStream_t joined = new_stream();
  pair.begin();
  order(pair.origin, joined);
  order(pair.origin, pair.side);  // RELATED
  noop<<<1, 1, 0, joined>>>();
  add<<<1, 1, 0, pair.side>>>(total, 1);  // CAUSE
  order(joined, pair.origin);
  SHOW(pair.end());
}

SCENARIO(work_after_the_join) {
  Pair pair;
  int* total = device_ints();
  pair.begin();
  order(pair.origin, pair.side);  // RELATED
  noop<<<1, 1, 0, pair.side>>>();
  order(pair.side, pair.origin);
  noop<<<1, 1, 0, pair.origin>>>();
  cudaMemsetAsync(total, 0, 4, pair.side);  // CAUSE
  SHOW(pair.end());
}

SCENARIO(capture_ended_on_a_fork) {
  Pair pair;
  pair.begin();
  order(pair.origin, pair.side);                       // RELATED
  SHOW(cudaStreamEndCapture(pair.side, &pair.graph));  // CAUSE
  SHOW(pair.end());
}

SCENARIO(capture_ended_by_another_thread) {
  Pair pair;
  pair.begin();                                   // RELATED
  std::thread([&] { SHOW(pair.end()); }).join();  // CAUSE
  SHOW(pair.end());
}

SCENARIO(capture_waits_for_outside_work) {
  Pair pair;
  noop<<<1, 1, 0, pair.side>>>();
  cudaEventRecord(pair.event, pair.side);  // RELATED
  pair.begin();
  SHOW(cudaStreamWaitEvent(pair.origin, pair.event));  // CAUSE
  SHOW(pair.end());
}

SCENARIO(captures_are_merged) {
  Pair one, other;
  one.begin();
  other.begin();
  cudaEventRecord(one.event, one.origin);              // RELATED
  SHOW(cudaStreamWaitEvent(other.origin, one.event));  // CAUSE
  SHOW(other.end());
  SHOW(one.end());
}

SCENARIO(captured_event_is_awaited) {
  Pair pair;
  pair.begin();
  cudaEventRecord(pair.event, pair.origin);  // RELATED
  SHOW(cudaEventSynchronize(pair.event));    // CAUSE
  SHOW(pair.end());
}

SCENARIO(captured_event_is_awaited_later) {
  Pair pair;
  pair.begin();
  cudaEventRecord(pair.event, pair.origin);  // RELATED
  SHOW(pair.end());
  SHOW(cudaEventSynchronize(pair.event));  // CAUSE
}

SCENARIO(capture_begun_twice) {
  Pair pair;
  pair.begin();  // RELATED
  pair.begin();  // CAUSE
}

SCENARIO(destructor_breaks_capture) {
  Pair pair;
  auto* buffer = new Buffer;
  pair.begin();   // RELATED
  delete buffer;  // CAUSE
  SHOW(pair.end());
}
