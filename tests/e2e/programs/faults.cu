// Faults on one stream, and the ways in which a program does or does not hear of them.
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "gpu.cuh"

SCENARIO(late_fault) {
  int* out = device_ints();
  for (int i = 0; i < 1233; ++i) store<<<4, 256>>>(out, 0);
  store<<<4, 256>>>(out, kFar);  // CAUSE
  for (int i = 0; i < 20; ++i) store<<<4, 256>>>(out, 0);
  SHOW(cudaDeviceSynchronize());  // NOTICED
}

SCENARIO(fault_after_other_kernels) {
  int* out = device_ints();
  add<<<1, 1>>>(out, 1);
  spin<<<1, 1>>>(1);
  store<<<1, 1>>>(out, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(assertion_noticed_by_allocation) {
  int* out = device_ints();
  check_index<<<1, 1>>>(3, 10);
  check_index<<<1, 1>>>(12, 10);  // CAUSE
  sleep_ms(kFaultArrivesMs);
  SHOW(cudaMalloc(&out, kLargeBytes));  // NOTICED
}

SCENARIO(many_calls_fail_after_fault) {
  int* out = device_ints();
  store<<<1, 1>>>(out, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
  for (int i = 0; i < 50; ++i) {
    store<<<1, 1>>>(out, 0);
    cudaMemset(out, 0, 4);
    cudaStreamSynchronize(nullptr);
    cudaGetLastError();
  }
  SHOW(cudaFree(out));
}

SCENARIO(fault_never_collected) {
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  sleep_ms(kFaultArrivesMs);
}

SCENARIO(fault_just_before_exit) {
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
}

SCENARIO(fault_then_exit_at_once) {
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  _exit(cudaDeviceSynchronize() == cudaErrorIllegalAddress ? 7 : 0);
}

SCENARIO(fault_then_abort) {
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  if (cudaDeviceSynchronize() != cudaSuccess) std::abort();
}

SCENARIO(fault_noticed_by_polling) {
  store_after<<<1, 1>>>(device_ints(), kFar, 20);  // CAUSE
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) sleep_ms(1);
}

SCENARIO(cooperative_launch_faults) {
  int* out = device_ints();
  long offset = kFar;
  void* arguments[] = {&out, &offset};
  cudaLaunchCooperativeKernel(store, 2, 32, arguments);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(dependent_launch_faults) {
  int* out = device_ints();
  LaunchWith config(cudaLaunchAttributeProgrammaticStreamSerialization, 1, new_stream());
  config.attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchKernelEx(&config, spin, 50);
  cudaLaunchKernelEx(&config, store, out, kFar);  // CAUSE
  cudaLaunchKernelEx(&config, spin, 50);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_behind_deep_queue) {
  int* out = device_ints();
  spin<<<1, 1>>>(300);
  for (int i = 0; i < 300; ++i) store<<<1, 1>>>(out, 0);
  store<<<1, 1>>>(out, kFar);  // CAUSE
  for (int i = 0; i < 100; ++i) store<<<1, 1>>>(out, 0);
  SHOW(cudaDeviceSynchronize());
}

// A real GPU lets this kernel finish, and runs more work until some lands where it faulted.
SCENARIO(last_store_faults) {
  int* out = device_ints();
  int* bad = reinterpret_cast<int*>(std::strstr(argument(), "wild") != nullptr
                                        ? 0xDEADBEEFDEADBEE0
                                        : reinterpret_cast<std::uintptr_t>(out) + 2);
  cudaStream_t stream = new_stream();
  const auto work = [&] {
    spin<<<1, 1, 0, stream>>>(100);
    for (int i = 0; i < 100; ++i) store<<<1, 1, 0, stream>>>(out, 0);
    store_from_last_block<<<7, 1, 0, stream>>>(bad);  // CAUSE
    store<<<1, 1, 0, stream>>>(out, 0);
    store<<<4000, 1, 0, stream>>>(out, 0);
  };
  if (std::strstr(argument(), "graph") != nullptr) {
    cudaGraphLaunch(instantiate(capture(stream, work)), stream);
  } else {
    work();
  }
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_after_safe_copies) {
  int* from = device_ints();
  int* to = device_ints();
  cudaMemsetAsync(from, 0, 64);
  cudaMemcpyAsync(to, from, 64, cudaMemcpyDeviceToDevice);
  store<<<1, 1>>>(to, kFar);  // CAUSE
  cudaMemsetAsync(to, 0, 64, new_stream());
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(copy_faults) {
  int* from = device_ints();
  cudaStream_t stream = new_stream();
  int* to = nullptr;
  cudaMallocAsync(&to, kLargeBytes, stream);
  volatile int* flags = host_flags();
  await_flag<<<1, 1, 0, stream>>>(flags, kLongMs);
  cudaMemcpyAsync(to, from, 64, cudaMemcpyDeviceToDevice, stream);  // CAUSE
  cudaFreeAsync(to, new_stream());
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(memset_faults) {
  cudaStream_t stream = new_stream();
  int* to = nullptr;
  cudaMallocAsync(&to, kLargeBytes, stream);
  volatile int* flags = host_flags();
  await_flag<<<1, 1, 0, stream>>>(flags, kLongMs);
  cudaMemsetAsync(to, 0, 64, stream);  // CAUSE
  cudaFreeAsync(to, new_stream());
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(given_error_in_kernel) {
  raise_error<<<1, 1>>>(std::atoi(argument()));  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_after_reset) {
  store<<<1, 1>>>(device_ints(), 0);
  SHOW(cudaDeviceReset());
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_on_each_side_of_reset) {
  store<<<1, 1>>>(device_ints(), kFar);  // FIRST
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaDeviceReset());
  cudaGetLastError();
  store<<<1, 1>>>(device_ints(), kFar);  // SECOND
  SHOW(cudaDeviceSynchronize());
}

// Shows whether a launch has finished by the time that it returns.
SCENARIO(launches_then_queries) {
  device_ints();
  for (int launch = 1; launch <= 3; ++launch) {
    if (launch == 2) {
      store_after<<<1, 1>>>(device_ints(), 0, 400);
    } else {
      spin<<<1, 1>>>(400);
    }
    std::fprintf(stderr, "launch %d %s\n", launch,
                 cudaStreamQuery(nullptr) == cudaSuccess ? "waited" : "returned");
    SHOW(cudaDeviceSynchronize());
  }
}
