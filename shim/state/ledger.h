// The driver's allocations that are live, and those that were freed last.
#pragma once

#include <optional>

#include "state/work.h"

namespace cudatrace::state {

// How the guard has laid a block out. Nothing is mapped for kGap bytes on either side of its pages, nor in
// them once it is in quarantine.
struct Guarding {
  static constexpr std::uint64_t kGap = 2 << 20;

  std::uint64_t first = 0;  // its pages are [first, end)
  std::uint64_t end = 0;
  std::uint16_t slack = 0;  // the bytes that alignment leaves behind the block, which hold a canary
  bool at_start = false;    // the block begins at `first`; otherwise its slack ends at `end`
  bool tensor = false;      // a framework's tensor or array

  bool surrounds(std::uint64_t pointer) const { return pointer >= first - kGap && pointer < end + kGap; }
};

struct Allocation {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  Memory memory = Memory::device;
  int device = 0;
  const void* context = nullptr;  // null for pools and mappings, which outlive contexts
  StackId stack = StackId::none;
  const void* caller = nullptr;  // of CUDA
  Tick made = 0;
  StackId freed_at = StackId::none;
  Tick freed = 0;  // 0 while it is live
  bool ended_with_context = false;
  std::optional<Guarding> guard;  // `bytes` is then exactly what was asked for

  bool holds(std::uint64_t pointer) const { return pointer - address < bytes; }
  bool holds(std::uint64_t pointer, std::uint64_t length) const {
    return holds(pointer) && length <= bytes - (pointer - address);
  }
};

// Returns its `made`.
Tick add_allocation(const Allocation& allocation);
// Frees what starts in [address, address + bytes). `began` is from before the real call: by now another
// thread may have been given the same address.
void free_allocations(std::uint64_t address, std::uint64_t bytes, Tick began, StackId stack);
void free_allocations_of(const void* context, StackId stack);

// The live allocation that holds `pointer` or, failing that, the nearest below it.
std::optional<Allocation> allocation_at_or_below(std::uint64_t pointer);
// The allocation that held `pointer` and was freed last.
std::optional<Allocation> freed_allocation_at(std::uint64_t pointer);
// The guarded allocation whose pages, or the gaps beside them, hold `pointer`: the last that was made there
// before `moment`, whether it is still live or not.
std::optional<Allocation> guarded_allocation_around(std::uint64_t pointer, Tick moment);

// The allocations made from one stack.
struct Holder {
  StackId stack = StackId::none;
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  const void* caller = nullptr;
};
// Largest first. No device means pinned host memory.
std::vector<Holder> holders(std::optional<int> device);

}  // namespace cudatrace::state
