// What the driver's counters must get right, and what must happen when they go wrong.
#include <cstdlib>
#include <string>
#include <thread>

#include "gpu.cuh"

// More launches than fit beside markers, behind a kernel that only this thread releases.
SCENARIO(full_queue_behind_gate) {
  device_ints();
  volatile int* flags = host_flags();
  for (cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread, new_stream()}) {
    flags[0] = flags[1] = 0;
    await_flag<<<1, 1, 0, stream>>>(flags, 3000);
    for (int i = 0; i < 1000; ++i) noop<<<1, 1, 0, stream>>>();
    flags[0] = 1;
    SHOW(cudaDeviceSynchronize());
    SHOW(flags[1]);
  }
}

// The simulated counters go wrong after a hundred launches. The argument says what comes before the fault.
SCENARIO(fault_after_many_launches) {
  const std::string between = argument();
  int* out = device_ints();
  for (int i = 0; i < 150; ++i) noop<<<1, 1>>>();
  if (between == "wait") cudaDeviceSynchronize();
  if (between == "copy") cudaMemcpyAsync(out, const_cast<int*>(host_flags()), sizeof *out, cudaMemcpyDefault);
  store<<<1, 1>>>(out, kFar);  // CAUSE
  for (int i = 0; i < 20; ++i) noop<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
}

// The counters go wrong while the culprit is still queued.
SCENARIO(fault_among_queued_launches) {
  int* out = device_ints();
  volatile int* flags = host_flags();
  await_flag<<<1, 1>>>(flags, 10'000);
  for (int i = 0; i < 50; ++i) noop<<<1, 1>>>();
  store<<<1, 1>>>(out, kFar);  // CAUSE
  for (int i = 0; i < 60; ++i) noop<<<1, 1>>>();
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

// A stream's slots go to the next one, and a reset unmaps them all while the watchdog may be reading.
SCENARIO(streams_and_contexts_come_and_go) {
  for (int round = 0; round < 4; ++round) {
    device_ints();
    for (int visit = 0; visit < 20; ++visit) {
      std::thread([] {
        cudaStream_t stream = new_stream();
        for (int i = 0; i < 11; ++i) noop<<<1, 1, 0, stream>>>();
        spin<<<1, 1, 0, stream>>>(1);
        cudaStreamDestroy(stream);
        spin<<<1, 1, 0, cudaStreamPerThread>>>(1);
      }).join();
    }
    spin<<<1, 1>>>(20);
    SHOW(cudaDeviceReset());
  }
  store<<<1, 1>>>(device_ints(), kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

// Dependent launches behind a gate, of which the fifth faults. The argument names the kernel of the others.
SCENARIO(fault_among_dependent_launches) {
  int* out = device_ints();
  int* odd = reinterpret_cast<int*>(reinterpret_cast<char*>(out) + 2);
  volatile int* flags = host_flags();
  LaunchWith config(cudaLaunchAttributeProgrammaticStreamSerialization, 1, new_stream());
  config.attribute.val.programmaticStreamSerializationAllowed = 1;
  await_flag<<<1, 1, 0, config.stream>>>(flags, 10'000);
  for (int i = 1; i <= 40; ++i) {
    if (i == 5) {
      cudaLaunchKernelEx(&config, store, odd, 0L);  // CAUSE
    } else if (argument() == std::string("store")) {
      cudaLaunchKernelEx(&config, store, out, 0L);
    } else {
      cudaLaunchKernelEx(&config, noop);
    }
  }
  flags[0] = 1;
  SHOW(cudaDeviceSynchronize());
}

// Makes `later` wait for `earlier`, and then for so many other events that cudatrace forgets the first.
static void order_unseen(cudaStream_t earlier, cudaStream_t later) {
  noop<<<1, 1, 0, later>>>();
  order(earlier, later);
  cudaStream_t idle = new_stream();
  for (int i = 0; i < 100; ++i) order(idle, later);
}

SCENARIO(launch_is_held_back_by_fault) {
  int* out = device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  store_after<<<1, 1, 0, first>>>(out, kFar, 900);  // CAUSE
  order_unseen(first, second);
  store_after<<<1, 1, 0, second>>>(out, kFar, 0);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(launch_is_held_back_by_hang) {
  device_ints();
  cudaStream_t first = new_stream(), second = new_stream();
  spin<<<1, 1, 0, first>>>(3000);  // CAUSE
  order_unseen(first, second);
  noop<<<1, 1, 0, second>>>();
  SHOW(cudaStreamSynchronize(second));
}
