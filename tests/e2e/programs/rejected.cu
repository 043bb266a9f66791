// Calls that CUDA rejects. Most of these programs never look at the error.
#include <cstdlib>
#include <thread>

#include "gpu.cuh"

SCENARIO(tall_grid) {
  store<<<dim3(1, 70000), 32>>>(device_ints(), 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(empty_grid) {
  store<<<0, 32>>>(device_ints(), 0);  // CAUSE
  SHOW(cudaGetLastError());
}

SCENARIO(too_many_threads) {
  store<<<1, dim3(64, 32)>>>(device_ints(), 0);  // CAUSE
  SHOW(cudaGetLastError());
}

SCENARIO(deep_block) {
  store<<<1, dim3(1, 1, 100)>>>(device_ints(), 0);  // CAUSE
}

SCENARIO(beyond_launch_bound) {
  bounded<<<1, 256>>>(device_ints());  // CAUSE
}

SCENARIO(too_many_registers) {
  register_hungry<<<1, 1024>>>(reinterpret_cast<float*>(device_ints()));  // CAUSE
  SHOW(cudaGetLastError());
}

SCENARIO(shared_memory_without_opt_in) {
  store<<<1, 32, 64 << 10>>>(device_ints(), 0);  // CAUSE
}

SCENARIO(static_plus_dynamic_shared_memory) {
  tiled<<<1, 32, 40 << 10>>>(device_ints());  // CAUSE
}

SCENARIO(shared_memory_beyond_the_gpu) {
  store<<<1, 32, 300 << 10>>>(device_ints(), 0);  // CAUSE
}

SCENARIO(opt_in_beyond_the_gpu) {
  SHOW(cudaFuncSetAttribute(store, cudaFuncAttributeMaxDynamicSharedMemorySize, 300 << 10));  // CAUSE
}

SCENARIO(cluster_does_not_divide_grid) {
  LaunchWith config(cudaLaunchAttributeClusterDimension, 7);
  config.attribute.val.clusterDim = {4, 1, 1};
  SHOW(cudaLaunchKernelEx(&config, noop));  // CAUSE
}

SCENARIO(cluster_too_large) {
  LaunchWith config(cudaLaunchAttributeClusterDimension, 32);
  config.attribute.val.clusterDim = {32, 1, 1};
  SHOW(cudaLaunchKernelEx(&config, noop));  // CAUSE
}

SCENARIO(cooperative_grid_too_large) {
  SHOW(cudaLaunchCooperativeKernel(noop, 50000, 32, nullptr));  // CAUSE
}

SCENARIO(bad_ordinal) {
  SHOW(cudaSetDevice(6));  // CAUSE
}

SCENARIO(bad_copy_direction) {
  int* data = device_ints();
  SHOW(cudaMemcpy(data, data, 1234, static_cast<cudaMemcpyKind>(9)));  // CAUSE
}

SCENARIO(null_result_pointer) {
  SHOW(cudaMalloc(nullptr, 1234));  // CAUSE
}

SCENARIO(error_on_named_thread) {
  std::thread([] {
    pthread_setname_np(pthread_self(), "loader");
    int unregistered = 0;
    SHOW(cudaHostUnregister(&unregistered));  // CAUSE
  }).join();
}

SCENARIO(same_error_many_times) {
  int unregistered = 0;
  for (long left = std::atol(argument()); left > 0; --left) cudaHostUnregister(&unregistered);  // CAUSE
}

SCENARIO(same_error_with_changing_values) {
  for (long left = std::atol(argument()); left > 0; --left) noop<<<dim3(1, 70000 + left), 1>>>();
}

SCENARIO(partly_pinned) {
  alignas(4096) static char buffer[20000];
  cudaHostRegister(buffer, 8192, cudaHostRegisterDefault);                            // RELATED
  SHOW(cudaMemcpy(device_ints(kLargeBytes), buffer, 20000, cudaMemcpyHostToDevice));  // CAUSE
}

SCENARIO(second_registration_is_left_behind) {
  alignas(4096) static char buffer[8192];
  cudaHostRegister(buffer, sizeof buffer, cudaHostRegisterDefault);
  cudaHostRegister(buffer, sizeof buffer, cudaHostRegisterDefault);  // CAUSE
  noop<<<1, 1>>>();
  SHOW(cudaGetLastError());
}

namespace {

// Two events around a kernel that runs until it is released.
struct Timer {
  explicit Timer(unsigned flags = cudaEventDefault) {
    load_kernels();
    cudaEventCreate(&start);
    cudaEventCreateWithFlags(&stop, flags);
    cudaEventRecord(start);
    cudaEventSynchronize(start);
    await_flag<<<1, 1>>>(gate, kLongMs);
  }
  ~Timer() {
    release();
    cudaDeviceSynchronize();
  }
  void release() const { __atomic_store_n(gate, 1, __ATOMIC_RELEASE); }

  volatile int* gate = host_flags();
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  float time = 0;
};

}  // namespace

SCENARIO(time_is_read_too_early) {
  Timer timer;
  cudaEventRecord(timer.stop);
  SHOW(cudaEventElapsedTime(&timer.time, timer.start, timer.stop));  // CAUSE
}

SCENARIO(time_is_polled) {
  Timer timer;
  cudaEventRecord(timer.stop);
  for (int turn = 0; cudaEventElapsedTime(&timer.time, timer.start, timer.stop) != cudaSuccess; ++turn) {
    if (turn == 100) timer.release();
  }
}

SCENARIO(event_is_never_recorded) {
  Timer timer;
  SHOW(cudaEventElapsedTime(&timer.time, timer.start, timer.stop));  // CAUSE
}

SCENARIO(event_has_no_timing) {
  Timer timer(cudaEventDisableTiming);
  cudaEventRecord(timer.stop);
  SHOW(cudaEventElapsedTime(&timer.time, timer.start, timer.stop));  // CAUSE
}

SCENARIO(unready_samples_are_skipped) {
  for (int turn = 0; turn < 3; ++turn) {
    Timer timer;
    cudaEventRecord(timer.stop);
    SHOW(cudaEventElapsedTime(&timer.time, timer.start, turn == 1 ? timer.start : timer.stop));
  }
}

SCENARIO(only_the_first_sample_is_ready) {
  // The count is volatile so that the loop is not unrolled, which would make each turn a call of its own.
  for (volatile int turn = 0; turn < 3; turn = turn + 1) {
    Timer timer;
    cudaEventRecord(timer.stop);
    SHOW(cudaEventElapsedTime(&timer.time, timer.start, turn == 0 ? timer.start : timer.stop));
  }
}

SCENARIO(second_time_is_read_too_early) {
  Timer timer;
  cudaEventRecord(timer.stop);
  SHOW(cudaEventElapsedTime(&timer.time, timer.start, timer.start));
  SHOW(cudaEventElapsedTime(&timer.time, timer.start, timer.stop));  // CAUSE
}
