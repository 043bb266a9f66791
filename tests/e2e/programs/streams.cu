// Faults among several streams, threads and GPUs. A BYSTANDER is running when the fault strikes.
#include <thread>
#include <vector>

#include "gpu.cuh"

SCENARIO(two_busy_streams) {
  int* out = device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  noop<<<1, 1, 0, first>>>();
  spin<<<1, 1, 0, first>>>(kLongMs);  // BYSTANDER
  noop<<<1, 1, 0, first>>>();
  store_after<<<1, 1, 0, second>>>(out, kFar, 300);  // CAUSE
  noop<<<1, 1, 0, second>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(other_stream_has_finished) {
  int* out = device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  spin<<<1, 1, 0, first>>>(1);
  store_after<<<1, 1, 0, second>>>(out, kFar, 400);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(other_streams_wait_for_events) {
  int* out = device_ints();
  cudaStream_t first = new_stream(), second = new_stream(), third = new_stream();
  store_after<<<1, 1, 0, first>>>(out, kFar, 300);  // CAUSE
  order(first, second);
  noop<<<1, 1, 0, second>>>();
  order(second, third);
  noop<<<1, 1, 0, third>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(event_was_recorded_before_the_fault) {
  int* out = device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  noop<<<1, 1, 0, first>>>();
  order(first, second);
  spin<<<1, 1, 0, first>>>(kLongMs);                 // BYSTANDER
  store_after<<<1, 1, 0, second>>>(out, kFar, 300);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(blocking_stream_waits_for_default) {
  int* out = device_ints();
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  store_after<<<1, 1>>>(out, kFar, 300);  // CAUSE
  noop<<<1, 1, 0, blocking>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(default_waits_for_blocking_stream) {
  int* out = device_ints();
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  store_after<<<1, 1, 0, blocking>>>(out, kFar, 300);  // CAUSE
  noop<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(non_blocking_stream_passes_default) {
  int* out = device_ints();
  cudaStream_t stream = new_stream();
  spin<<<1, 1>>>(kLongMs);                           // BYSTANDER
  store_after<<<1, 1, 0, stream>>>(out, kFar, 300);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(per_thread_streams_are_distinct) {
  int* out = device_ints();
  spin<<<1, 1, 0, cudaStreamPerThread>>>(kLongMs);  // BYSTANDER
  std::thread([=] {
    noop<<<1, 1, 0, cudaStreamPerThread>>>();
    store_after<<<1, 1, 0, cudaStreamPerThread>>>(out, kFar, 300);  // CAUSE
    SHOW(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
}

SCENARIO(stream_destroyed_before_fault) {
  int* out = device_ints();
  cudaStream_t stream = new_stream();
  store_after<<<1, 1, 0, stream>>>(out, kFar, 300);  // CAUSE
  cudaStreamDestroy(stream);
  noop<<<1, 1, 0, new_stream()>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(thread_ended_before_fault) {
  int* out = device_ints();
  std::thread([=] {
    store_after<<<1, 1, 0, cudaStreamPerThread>>>(out, kFar, 300);  // CAUSE
  }).join();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(threads_share_a_stream) {
  int* out = device_ints();
  cudaStream_t stream = new_stream();
  std::vector<std::thread> threads;
  for (int index = 0; index < 4; ++index) {
    threads.emplace_back([=] {
      for (int i = 0; i < 500; ++i) {
        if (index == 0 && i == 250) store<<<1, 1, 0, stream>>>(out, kFar);  // CAUSE
        add<<<1, 1, 0, stream>>>(out, 1);
      }
    });
  }
  for (auto& thread : threads) thread.join();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(other_gpu_is_busy) {
  device_ints();
  spin<<<1, 1>>>(kLongMs);
  cudaSetDevice(1);
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}
