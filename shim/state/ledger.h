// The driver's allocations that are live, and those that were freed last.
#pragma once

#include <optional>

#include "state/work.h"

namespace cudatrace::state {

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

  bool holds(std::uint64_t pointer) const { return pointer - address < bytes; }
  bool holds(std::uint64_t pointer, std::uint64_t length) const {
    return holds(pointer) && length <= bytes - (pointer - address);
  }
};

void add_allocation(const Allocation& allocation);
// Frees what starts in [address, address + bytes). `began` is from before the real call: by now another
// thread may have been given the same address.
void free_allocations(std::uint64_t address, std::uint64_t bytes, Tick began, StackId stack);
void free_allocations_of(const void* context, StackId stack);

// The live allocation that holds `pointer` or, failing that, the nearest below it.
std::optional<Allocation> allocation_at_or_below(std::uint64_t pointer);
// The allocation that held `pointer` and was freed last.
std::optional<Allocation> freed_allocation_at(std::uint64_t pointer);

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
