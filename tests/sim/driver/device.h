// The simulated GPUs.
#pragma once

#include <cstddef>

#include "call.h"

namespace sim {

struct Device {
  int physical_index = 0;  // before CUDA_VISIBLE_DEVICES renumbers it
  int major = 0;
  int minor = 0;
  size_t total_bytes = 0;
  size_t used_bytes = 0;
};

// The limits of an H100, which every simulated GPU has.
constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kMaxBlock[] = {1024, 1024, 64};
constexpr int kMaxGrid[] = {2147483647, 65535, 65535};
constexpr int kSharedBytes = 48 * 1024;
constexpr int kSharedBytesOptIn = 227 * 1024;
constexpr int kRegistersPerBlock = 65536;
constexpr int kMultiprocessors = 132;
constexpr int kBlocksPerMultiprocessor = 32;

Device& device_at(CUdevice ordinal);
int driver_version();

}  // namespace sim
