// Long waits, and long programs that are not waits. The tests report a hang after one second.
#include <cstdlib>

#include "gpu.cuh"

SCENARIO(stuck_kernel) {
  int* total = device_ints();
  noop<<<1, 1>>>();
  spin<<<1, 1>>>(3000);  // CAUSE
  add<<<1, 1>>>(total, 1);
  SHOW(cudaDeviceSynchronize());  // WAITING
}

SCENARIO(stuck_kernel_is_polled) {
  device_ints();
  spin<<<1, 1>>>(3000);  // CAUSE
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) sleep_ms(1);
}

SCENARIO(stuck_graph_node) {
  device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = capture(stream, [&] {
    noop<<<1, 1, 0, stream>>>();
    spin<<<1, 1, 0, stream>>>(3000);  // CAUSE
    noop<<<1, 1, 0, stream>>>();
  });
  cudaGraphLaunch(instantiate(graph), stream);
  SHOW(cudaStreamSynchronize(stream));
}

SCENARIO(stream_waits_for_stuck_stream) {
  device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  spin<<<1, 1, 0, first>>>(3000);  // CAUSE
  order(first, second);
  noop<<<1, 1, 0, second>>>();
  SHOW(cudaStreamSynchronize(second));
}

SCENARIO(idle_program) {
  store<<<1, 1>>>(device_ints(), 0);
  sleep_ms(2500);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(long_queue_makes_progress) {
  device_ints();
  for (int i = 0; i < 50; ++i) spin<<<1, 1>>>(50);
  SHOW(cudaDeviceSynchronize());
}

// Keeps a kernel running until standard input is closed.
SCENARIO(kernel_runs_until_told) {
  device_ints();
  volatile int* flags = host_flags();
  await_flag<<<1, 1>>>(flags, 60'000);  // CAUSE
  SHOW(cudaGetLastError());
  std::getchar();
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

// Queues launches behind a kernel that only this thread releases. The second flag says that it did so in
// time.
static void queue_behind_gate(volatile int* flags, int launches, int* out, int faulting = -1) {
  flags[0] = flags[1] = 0;
  await_flag<<<1, 1>>>(flags, 10'000);
  for (int i = 0; i < launches; ++i) store<<<1, 1>>>(out, i == faulting ? kFar : 0);
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
  SHOW(flags[1]);
}

SCENARIO(deep_queue_behind_gate) {
  int* out = device_ints();
  volatile int* flags = host_flags();
  for (int round = 0; round < 3; ++round) queue_behind_gate(flags, 900, out);
}

SCENARIO(fault_behind_gate) { queue_behind_gate(host_flags(), 900, device_ints(), std::atoi(argument())); }

SCENARIO(fault_after_gate) {
  int* out = device_ints();
  queue_behind_gate(host_flags(), 900, out);
  for (int i = 0; i < 20; ++i) noop<<<1, 1>>>();
  store<<<1, 1>>>(out, kFar);  // CAUSE
  for (int i = 0; i < 20; ++i) noop<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(slow_queue_behind_gate) {
  device_ints();
  volatile int* flags = host_flags();
  await_flag<<<1, 1>>>(flags, 10'000);
  for (int i = 0; i < 150; ++i) spin<<<1, 1>>>(i < 90 ? 0 : 60);
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}
