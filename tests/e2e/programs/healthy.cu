// Correct programs that a careless tracer would disturb or accuse.
#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "gpu.cuh"

SCENARIO(healthy_launches) {
  int* total = device_ints();
  for (int i = 0; i < 100; ++i) add<<<1, 1>>>(total, 1);
  SHOW(read_int(total));
  SHOW(cudaFree(total));
  SHOW(cudaGetLastError());
}

SCENARIO(healthy_handshake_with_host) {
  device_ints();
  volatile int* flags = host_flags();
  await_flag<<<1, 1>>>(flags, 20'000);
  for (int i = 0; i < 100; ++i) noop<<<1, 1>>>();
  flags[0] = 42;
  SHOW(cudaDeviceSynchronize());
  SHOW(flags[1]);
}

// As NCCL's kernels do, the first waits for one that has not been launched yet.
SCENARIO(healthy_handshake_between_streams) {
  device_ints();
  volatile int* flags = host_flags();
  cudaStream_t first = new_stream(), second = new_stream();
  await_flag<<<1, 1, 0, first>>>(flags, 20'000);
  store<<<1, 1, 0, second>>>(const_cast<int*>(flags), 0);
  SHOW(cudaDeviceSynchronize());
  SHOW(flags[1]);
}

SCENARIO(healthy_blocking_host_function) {
  static std::atomic<bool> released = false;
  int* total = device_ints();
  const cudaHostFn_t wait = [](void*) {
    while (!released) sleep_ms(1);
  };
  cudaLaunchHostFunc(nullptr, wait, nullptr);
  add<<<1, 1>>>(total, 1);
  released = true;
  SHOW(read_int(total));
}

SCENARIO(healthy_polling) {
  device_ints();
  cudaEvent_t done = nullptr;
  cudaEventCreate(&done);
  spin<<<1, 1>>>(100);
  cudaEventRecord(done);
  while (cudaEventQuery(done) == cudaErrorNotReady) cudaStreamQuery(nullptr);
  SHOW(cudaGetLastError());
}

SCENARIO(healthy_shared_memory_opt_in) {
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 48 << 10));
  tiled<<<1, 32, 48 << 10>>>(device_ints());
  SHOW(cudaGetLastError());
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(healthy_launches_beside_capture) {
  int* total = device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = capture(stream, [&] {
    add<<<1, 1, 0, stream>>>(total, 1000);
    std::vector<std::thread> threads;
    for (int index = 0; index < 40; ++index) {
      threads.emplace_back([=] { add<<<1, 1, 0, cudaStreamPerThread>>>(total, 1); });
    }
    for (auto& thread : threads) thread.join();
  });
  cudaGraphLaunch(instantiate(graph), stream);
  SHOW(read_int(total));
}

SCENARIO(healthy_capture_is_first_work) {
  cudaStream_t stream = new_stream(cudaStreamDefault);
  cudaGraphLaunch(instantiate(capture(stream, [&] { noop<<<1, 1, 0, stream>>>(); })), stream);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(healthy_allocation_beside_thread_local_capture) {
  int* total = device_ints();
  cudaStream_t stream = new_stream();
  const auto body = [&] {
    add<<<1, 1, 0, stream>>>(total, 1);
    std::thread(host_flags).join();
  };
  cudaGraphLaunch(instantiate(capture(stream, body, cudaStreamCaptureModeThreadLocal)), stream);
  SHOW(read_int(total));
}

// The watchdog wakes several times while this capture is open.
SCENARIO(healthy_slow_capture) {
  int* total = device_ints();
  cudaStream_t stream = new_stream(cudaStreamDefault), branch = new_stream();
  spin<<<1, 1, 0, new_stream()>>>(700);
  cudaGraph_t graph = capture(stream, [&] {
    order(stream, branch);
    add<<<1, 1, 0, branch>>>(total, 1);
    sleep_ms(800);
    order(branch, stream);
  });
  cudaGraphLaunch(instantiate(graph), stream);
  SHOW(read_int(total));
}

SCENARIO(healthy_capture_mode_is_kept) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
  cudaThreadExchangeStreamCaptureMode(&mode);
  store<<<1, 1, 0, new_stream()>>>(device_ints(), 0);
  cudaThreadExchangeStreamCaptureMode(&mode);
  SHOW(mode);
}

SCENARIO(healthy_many_threads) {
  int* total = device_ints();
  cudaStream_t shared = new_stream();
  std::vector<std::thread> threads;
  for (int index = 0; index < 32; ++index) {
    threads.emplace_back([=] {
      for (int i = 0; i < 100; ++i) {
        cudaStream_t own = new_stream();
        add<<<1, 1, 0, own>>>(total, 1);
        add<<<1, 1, 0, shared>>>(total, 1);
        add<<<1, 1, 0, cudaStreamPerThread>>>(total, 1);
        cudaStreamDestroy(own);
      }
    });
  }
  for (auto& thread : threads) thread.join();
  SHOW(read_int(total));
}

SCENARIO(healthy_resets) {
  for (int round = 0; round < 3; ++round) {
    int* total = device_ints();
    cudaStream_t stream = new_stream();
    add<<<1, 1>>>(total, 1);
    add<<<1, 1, 0, cudaStreamPerThread>>>(total, 1);
    cudaGraphLaunch(instantiate(capture(stream, [&] { add<<<1, 1, 0, stream>>>(total, 1); })), stream);
    SHOW(read_int(total));
    SHOW(cudaDeviceReset());
  }
}

SCENARIO(healthy_fork_before_init) {
  in_child(healthy_launches);
  healthy_launches();
}

SCENARIO(healthy_fork_without_cuda_in_child) {
  healthy_launches();
  in_child([] {});
}

SCENARIO(healthy_variable_set_in_time) {
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  healthy_launches();
}

SCENARIO(healthy_exit_while_kernel_runs) {
  device_ints();
  spin<<<1, 1>>>(500);
}
