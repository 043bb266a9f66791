// The GPU's address space as a fault left it: what is mapped, and the allocations and tensors in that.
#pragma once

#include <map>
#include <vector>

#include "evidence/driver_readings.h"
#include "snapshot/snapshot.h"
#include "state/ledger.h"
#include "state/tensors.h"

namespace cudatrace::evidence {

// Ranges that do not overlap. Of two that would, the first stays.
class Blocks {
 public:
  void add(Range range);
  std::optional<Range> at(std::uint64_t address) const;

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // by start
};

constexpr std::uint64_t kDefaultHeapBytes = 8 << 20;  // for malloc in kernels

class AddressSpace {
 public:
  // The driver's mappings and the live allocations, both in the order of their addresses.
  AddressSpace(const std::vector<Range>& mapped, std::vector<state::Allocation> allocations,
               std::uint64_t heap_bytes = kDefaultHeapBytes);

  // Makes a replay fault there as well, even if the page has been mapped since, or is another GPU's.
  void refuse_page(std::uint64_t page, bool only_writes);
  void forget_drivers_mapping(std::uint64_t address);

  // Those that lived at one of these moments win over others that have had their memory.
  Blocks index_of(const std::vector<state::TensorLife>& tensors, std::span<const state::Tick> moments) const;
  // The tensor that holds an address, or else the allocation, or else the mapping; all of it is mapped.
  std::optional<Range> block_at(std::uint64_t address, const Blocks& tensors) const;
  // The part of `range` that is mapped without a gap from `address`, which must be mapped.
  Range mapped_around(std::uint64_t address, Range range) const;
  const snapshot::Mapping* mapping_at(std::uint64_t address) const;

  struct Choice {
    std::vector<snapshot::Mapping> mappings;
    std::uint64_t left_out = 0;  // bytes of the program's other mappings
  };
  // All that hold a part of `needed`. Then, so that stray accesses stay harmless where they were, up to
  // `spare` bytes of those that adjoin them or are the program's, the nearest first.
  Choice choose_mappings(const std::vector<Range>& needed, std::uint64_t spare) const;

 private:
  struct Area : snapshot::Mapping {
    bool of_program = false;
    Range run;  // itself with all that adjoin it
  };

  void add_allocation(const state::Allocation& allocation);
  void find_runs();
  std::vector<Area*> areas_in(Range range);

  std::map<std::uint64_t, Area> areas_;  // by address
  std::vector<state::Allocation> allocations_;
  Blocks allocated_;
  Range extent_;
};

}  // namespace cudatrace::evidence
