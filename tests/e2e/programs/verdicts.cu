// Programs that handle a failure, ignore it, or end on it.
#include <cstdlib>
#include <string>
#include <thread>

#include <pthread.h>

#include "gpu.cuh"

namespace {

constexpr size_t kTooMuch = 1UL << 41;

// Ends with the status that the scenario's first argument gives.
void end_as_told() { std::exit(std::atoi(argument())); }

template <int Count>
void probe_from_many_lines() {
  noop<<<1, 2000 + Count>>>();
  cudaGetLastError();
  if constexpr (Count > 1) probe_from_many_lines<Count - 1>();
}

}  // namespace

SCENARIO(launch_is_retried) {
  int* data = device_ints();
  store<<<1, 2048>>>(data, 0);  // CAUSE
  if (cudaGetLastError() != cudaSuccess) store<<<2, 1024>>>(data, 0);
  SHOW(cudaDeviceSynchronize());
  end_as_told();
}

SCENARIO(launch_is_not_checked) {
  int* data = device_ints();
  for (const int threads : {2048, 1024}) store<<<1, threads>>>(data, 0);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(launch_is_retried_only_once) {
  int* data = device_ints();
  for (const bool retries : {true, false}) {
    store<<<1, 2048>>>(data, 0);  // CAUSE
    if (cudaGetLastError() != cudaSuccess && retries) store<<<2, 1024>>>(data, 0);
  }
}

SCENARIO(device_is_tried_and_another_taken) {
  if (cudaSetDevice(63) != cudaSuccess) cudaSetDevice(0);
  device_ints();
}

SCENARIO(another_copy_follows_a_refused_one) {
  int* data = device_ints();
  static char host[8192];
  cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);  // CAUSE
  cudaMemcpy(host, data, 16, cudaMemcpyDeviceToHost);
}

SCENARIO(small_buffer_follows_a_refused_one) {
  void* buffer = nullptr;
  for (const size_t bytes : {kTooMuch, size_t{4096}}) cudaMalloc(&buffer, bytes);  // CAUSE
}

SCENARIO(second_buffer_follows_a_refused_one) {
  void* buffers[2];
  for (const int i : {0, 1}) cudaMalloc(&buffers[i], (100UL << 30) >> i);  // CAUSE
}

SCENARIO(loop_over_buffers_has_one_variable) {
  for (const size_t gibibytes : {70, 20, 5}) {
    void* buffer = nullptr;
    cudaMalloc(&buffer, gibibytes << 30);  // CAUSE
  }
}

SCENARIO(helper_has_one_variable) {
  const auto allocate = [](size_t gibibytes) {
    void* buffer = nullptr;
    cudaMalloc(&buffer, gibibytes << 30);
  };
  allocate(100);  // CAUSE
  allocate(50);
}

SCENARIO(request_is_halved) {
  void* buffer = nullptr;
  if (std::string(argument()) == "in a loop") {
    for (size_t bytes = 200UL << 30; cudaMalloc(&buffer, bytes) != cudaSuccess;) bytes /= 2;
  } else if (cudaMalloc(&buffer, 100UL << 30) != cudaSuccess) {
    cudaMalloc(&buffer, 50UL << 30);
  }
}

SCENARIO(smaller_tile_follows_a_refused_one) {
  for (const int threads : {2048, 256}) {
    noop<<<1, threads>>>();  // CAUSE
    cudaGetLastError();
  }
}

SCENARIO(shorter_copy_follows_a_refused_one) {
  int* data = device_ints();
  static char host[1 << 16];
  for (const size_t bytes : {sizeof host, size_t{16}}) {
    cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);  // CAUSE
    cudaGetLastError();
  }
}

SCENARIO(work_is_queued_behind_a_persistent_kernel) {
  int* data = device_ints();
  volatile int* done = host_flags();
  const cudaStream_t background = new_stream(), work = new_stream();
  await_flag<<<1, 1, 0, background>>>(done, 20'000);
  add<<<1, 1, 0, background>>>(data, 1);
  if (std::string(argument()) == "then another sticks") {
    sleep_ms(2500);
    spin<<<1, 1, 0, work>>>(2500);  // CAUSE
  }
  for (int i = 0; i < 25; ++i) {
    noop<<<1, 1, 0, work>>>();
    cudaStreamSynchronize(work);
    sleep_ms(100);
  }
  done[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(query_long_before_an_unrelated_failure) {
  device_ints();
  spin<<<1, 1>>>(300);
  cudaStreamQuery(nullptr);
  sleep_ms(2000);
  std::exit(1);
}

SCENARIO(other_gpu_follows_a_refused_request) {
  void* buffer = nullptr;
  cudaMalloc(&buffer, 70UL << 30);
  for (const int device : {0, 1}) {
    cudaSetDevice(device);
    cudaMalloc(&buffer, 20UL << 30);  // CAUSE
  }
}

SCENARIO(pinned_buffer_follows_a_refused_request) {
  void* buffer = nullptr;
  cudaMalloc(&buffer, 2UL << 30);  // CAUSE
  cudaMallocHost(&buffer, 2UL << 30);
}

SCENARIO(causes_share_a_line) {
  const struct {
    void* kernel;
    dim3 grid, block;
  } steps[] = {{(void*)noop, {1, 70'000}, 1},
               {(void*)noop, {1, 80'000}, 1},
               {(void*)noop, 1, 2048},
               {(void*)spin, 1, 2048}};
  int milliseconds = 0;
  void* arguments[] = {&milliseconds};
  for (const auto& step : steps)
    cudaLaunchKernel(step.kernel, step.grid, step.block, arguments, 0, nullptr);  // CAUSE
}

SCENARIO(many_errors_then_the_last) {
  probe_from_many_lines<40>();
  spin<<<dim3(1, 70'000), 1>>>(0);  // CAUSE
  if (std::string(argument()) == "abort") std::abort();
  std::exit(1);
}

SCENARIO(query_is_taken_for_a_failure) {
  device_ints();
  spin<<<1, 1>>>(300);
  SHOW(cudaStreamQuery(nullptr));  // CAUSE
  end_as_told();
}

SCENARIO(poll_ends_before_an_unrelated_failure) {
  device_ints();
  spin<<<1, 1>>>(100);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) sleep_ms(1);
  std::exit(1);
}

SCENARIO(newer_attribute_is_tried) {
  device_ints();
  SHOW(cudaFuncSetAttribute(noop, static_cast<cudaFuncAttribute>(31), 3));  // CAUSE
  if (std::string(argument()) == "falls back")
    SHOW(cudaFuncSetAttribute(noop, cudaFuncAttributeMaxDynamicSharedMemorySize, 100'000));
}

// The first argument says how the program waits, and the second for how many milliseconds each kernel runs.
SCENARIO(work_beside_a_persistent_kernel) {
  device_ints();
  volatile int* done = host_flags();
  const cudaStream_t background = new_stream(), work = new_stream(), last = new_stream();
  await_flag<<<1, 1, 0, background>>>(done, 20'000);
  const int each = std::atoi(argument(1));
  for (int total = 0; total < 2500; total += each) spin<<<1, 1, 0, work>>>(each);  // CAUSE
  const std::string how = argument();
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, work);
  if (how == "another stream")
    cudaStreamWaitEvent(last, event), noop<<<1, 1, 0, last>>>(), cudaStreamSynchronize(last);
  if (how == "event") cudaEventSynchronize(event);
  while (how == "poll" && cudaEventQuery(event) == cudaErrorNotReady) sleep_ms(1);
  if (how == "device") std::thread([&] { sleep_ms(2500), done[0] = 1; }).detach(), cudaDeviceSynchronize();
  cudaStreamSynchronize(work);
  done[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_on_the_smallest_stack) {
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 16 << 10);
  const auto body = [](void*) -> void* {
    store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
    cudaDeviceSynchronize();
    return nullptr;
  };
  SHOW(pthread_create(&thread, &small, body, nullptr));
  SHOW(pthread_join(thread, nullptr));
}

SCENARIO(fault_after_the_main_thread_has_ended) {
  device_ints();
  std::thread([] {
    sleep_ms(200);
    store<<<1, 1>>>(new int, 0);  // CAUSE
    SHOW(cudaDeviceSynchronize());
  }).detach();
  pthread_exit(nullptr);
}

SCENARIO(runtime_refuses_during_a_capture) {
  const cudaStream_t stream = new_stream();
  capture(stream, [] { cudaSetDevice(63); });  // CAUSE
}
