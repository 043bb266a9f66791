// What the driver says of one GPU.
#pragma once

#include <cstdint>
#include <string>

namespace cudatrace::report {

struct DeviceFacts {
  int ordinal = 0;
  std::string name;
  std::string uuid;
  int major = 0;
  int minor = 0;
  std::uint64_t memory_bytes = 0;
};

}  // namespace cudatrace::report
