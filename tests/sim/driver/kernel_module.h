// The simulated kernel driver, which libcuda and cudatrace reach by ioctl. It shares no code with
// cudatrace's own table of layouts, which it tests.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace sim::kernel {

constexpr int kDescriptor = 1 << 24;  // none that a program has
constexpr std::uint32_t kClient = 0xc1d00001;

constexpr unsigned long kFree = 0x29, kControl = 0x2a, kAllocate = 0x2b;
constexpr unsigned long kRegisterChannel = 27, kMap = 33, kFreeRange = 34, kUnmap = 66, kCreateRange = 73;
constexpr std::uint32_t kDebuggerType = 0x83de, kReadSmErrors = 0x83de030c;

// What differs between releases.
struct Layout {
  size_t allocation_bytes = 0;
  size_t allocation_status_at = 0;
  size_t map_bytes = 0;
  size_t free_range_bytes = 0;
  bool tells_pages = false;
};
// Empty where there is no kernel module to talk to, as in WSL 2.
const std::optional<Layout>& layout();
bool gives_short_answers();

// What the GPU records of a fault.
struct Page {
  std::uint64_t address = 0;
  std::uint32_t access = 0;
};
struct Warp {
  std::uint32_t error = 0;
  std::uint64_t address = 0;
  std::uint64_t instruction = 0;
};
void record(std::uint32_t debugger, Page page);
void record(std::uint32_t debugger, Warp warp);

// libcuda's call of ioctl.
int send(unsigned long request, void* argument);

// A struct whose fields go by their offsets.
struct Fields {
  char* bytes;

  template <typename T = std::uint32_t>
  T get(size_t offset) const {
    T value;
    std::memcpy(&value, bytes + offset, sizeof value);
    return value;
  }
  template <typename T>
  Fields set(size_t offset, T value) const {
    std::memcpy(bytes + offset, &value, sizeof value);
    return *this;
  }
};

}  // namespace sim::kernel
