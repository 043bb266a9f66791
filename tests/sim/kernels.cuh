// The kernels of the tests. A real GPU runs kernels.cu; the simulated driver recognises them by name
// and runs their twins in driver/behaviour.cpp. Each acts once a launch, in its first thread.
#pragma once

#include "kernel_arguments.h"

// An element offset that lies outside every mapping.
constexpr long kFar = 1L << 42;

__global__ void noop();
__global__ void add(int* total, int amount);
// Writes 1 to out[offset].
__global__ void store(int* out, long offset);
__global__ void store_after(int* out, long offset, int milliseconds);
// Acts in its last block instead, so on another multiprocessor than a small kernel runs on.
__global__ void store_from_last_block(int* out);
__global__ void store_in(Tensor tensor, long offset);
// Asserts that the index is below the size.
__global__ void check_index(int index, int size);
__global__ void spin(int milliseconds);
// Waits until flags[0] is set or the time is up, then copies it to flags[1].
__global__ void await_flag(volatile int* flags, int milliseconds);
// These three restrict their launch: by static shared memory, by a launch bound and by registers.
__global__ void tiled(int* out);
__global__ void bounded(int* out);
__global__ void register_hungry(volatile float* values);
// Ends the context with any error, such as ECC's. Only the simulated driver can.
__global__ void raise_error(int code);
