// Long waits, and long programs that are not waits. The tests report a hang after one second.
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
