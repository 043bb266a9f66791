// All that cudatrace knows of the kernel driver's interface. It is from nvos.h, nv_escape.h, cl83de.h,
// ctrl83dedebug.h, ctrl0000system.h and uvm_ioctl.h of NVIDIA's open kernel modules, for each release from
// 515.43.04 to 595.45.04.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <sys/ioctl.h>

namespace cudatrace::evidence::nv {

using Handle = std::uint32_t;
using Uuid = std::array<char, 16>;

// The resource manager's requests carry their struct's size.
constexpr unsigned kManager = 'F';
constexpr unsigned kFree = 0x29;
constexpr unsigned kControl = 0x2a;

// How each request that makes or frees an object starts.
struct ObjectHead {
  Handle client;
  Handle parent;
  Handle object;
};

// A request that makes an object.
struct Maker {
  unsigned number;
  std::size_t bytes;
  std::size_t object_at;
  std::size_t status_at;
};

constexpr unsigned kAllocateMemory = 0x27;
constexpr unsigned kAllocate = 0x2b;
constexpr unsigned kHeapControl = 0x4a;
// kAllocate has changed, so it is in the layouts below.
constexpr auto kOtherMakers = std::to_array<Maker>({
    {kAllocateMemory, 56, 8, 40},  // NVOS02, for pinned memory
    {0x34, 28, 8, 24},             // NVOS55, which duplicates another client's object
    {kHeapControl, 184, 44, 20},   // NVOS32
});
constexpr std::size_t kHeapFunctionAt = 8;
constexpr std::uint32_t kHeapAllocateBySize = 2;

// What all sizes of kAllocate start with.
struct Allocation {
  ObjectHead head;
  std::uint32_t type;
  const void* parameters;
};

// The host's, the GPU's, and pages of the program that are pinned.
constexpr std::array<std::uint32_t, 3> kPlainMemoryTypes = {0x3e, 0x40, 0x71};

constexpr std::uint32_t kDebuggerType = 0x83de;
struct DebuggerParameters {
  Handle unused;
  Handle client;
  Handle engine;  // an object below one of the context's channels
};

struct Control {
  Handle client;
  Handle object;
  std::uint32_t command;
  std::uint32_t flags;
  void* parameters;
  std::uint32_t bytes;
  std::uint32_t status;
};
constexpr unsigned long kControlRequest = _IOWR(kManager, kControl, Control);

struct BuildVersion {
  static constexpr std::uint32_t kCommand = 0x101;
  std::uint32_t text_bytes;
  char* release;
  char* build;
  char* title;
  std::array<std::uint32_t, 2> changes;
};

struct SmError {
  std::uint32_t global;
  std::uint32_t warp;
  std::array<std::uint32_t, 3> unused;
  std::uint64_t address;
  std::uint64_t instruction;
  std::array<std::uint32_t, 2> cluster;
};

// The upper half tells, among other things, which warp it was.
constexpr std::uint32_t kind_of(const SmError& error) { return error.warp & 0xffff; }

struct SmErrors {
  static constexpr std::uint32_t kCommand = 0x83de030c;
  Handle channel;
  std::uint32_t count;
  std::array<SmError, 100> errors;
  std::array<std::uint32_t, 4> unused;
};

struct MmuFault {
  std::uint64_t address;
  std::uint32_t type;
  std::uint32_t access;
};
constexpr std::uint32_t kReadOnlyViolation = 6;

struct MmuFaults {
  static constexpr std::uint32_t kCommand = 0x83de0328;
  std::array<MmuFault, 4> faults;
  std::uint32_t count;
};

struct ReadMemory {
  static constexpr std::uint32_t kCommand = 0x83de0315;
  Handle memory;
  std::uint32_t bytes;
  std::uint64_t offset;
  void* into;
};

static_assert(sizeof(Control) == 32 && sizeof(BuildVersion) == 40 && sizeof(SmErrors) == 4824 &&
              sizeof(MmuFaults) == 72 && sizeof(ReadMemory) == 24);

// The memory manager's requests are bare numbers, so their layout goes by the release.
constexpr unsigned long kRegisterChannel = 27;
constexpr unsigned long kMap = 33;
constexpr unsigned long kFreeRange = 34;  // starts with the address; it has no length from 590
constexpr unsigned long kUnmap = 66;
constexpr unsigned long kCreateRange = 73;

struct ChannelHead {
  Uuid gpu;
  int descriptor;
  Handle client;
  Handle channel;
};

// How kUnmap and kCreateRange start.
struct RangeHead {
  std::uint64_t start;
  std::uint64_t bytes;
};

// In kMap, a list of GPUs lies between these two.
struct MapHead {
  RangeHead range;
  std::uint64_t offset;
};
struct MapTail {
  int descriptor;
  Handle client;
  Handle memory;
  std::uint32_t status;
};

using Release = std::array<int, 3>;

struct Layout {
  Release from;
  bool tells_pages;  // it knows MmuFaults
  std::size_t map_tail_at;
  std::array<Maker, 2> allocations;  // NVOS21 and NVOS64
};

constexpr auto kLayouts = std::to_array<Layout>({
    {{515, 0, 0}, false, 1184, {{{kAllocate, 32, 8, 24}, {kAllocate, 40, 8, 32}}}},
    {{525, 0, 0}, true, 1184, {{{kAllocate, 32, 8, 24}, {kAllocate, 40, 8, 36}}}},
    {{535, 0, 0}, true, 1184, {{{kAllocate, 32, 8, 28}, {kAllocate, 48, 8, 40}}}},
    {{550, 40, 53}, true, 9248, {{{kAllocate, 32, 8, 28}, {kAllocate, 48, 8, 40}}}},
});
constexpr int kNewestBranch = 595;

// Null for a release that is not known.
constexpr const Layout* layout_of(Release release) {
  const Layout* found = nullptr;
  for (const Layout& each : kLayouts) {
    if (each.from <= release && release[0] <= kNewestBranch) found = &each;
  }
  return found;
}

}  // namespace cudatrace::evidence::nv
