// Gives the process of a replay the addresses of the one that faulted. Nothing is ever given back.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda.h>

#include "replay/address_plan.h"

namespace cudatrace::replay {

// Another process is laid out differently, and may have better luck.
struct AddressesTaken : std::runtime_error {
  explicit AddressesTaken(Span span);
};

class AddressSpace {
 public:
  // Make it before the driver is loaded. With `make_do` it goes without what it cannot have, unless that is
  // saved GPU memory.
  AddressSpace(AddressPlan plan, bool make_do);

  // Takes a context that is current and still empty. All then reads as zeros.
  void map(CUdevice device);
  // What it has gone without, in words.
  const std::vector<std::string>& lacks() const { return lacks_; }
  bool holds(std::uint64_t address) const;
  // Does nothing where it has gone without.
  void fill(std::uint64_t address, std::span<const char> bytes) const;
  // Once all is filled.
  void protect() const;

 private:
  void go_without(Span span, bool is_needed);
  void reserve();
  void allow(Span span, CUmemAccess_flags access) const;
  CUmemGenericAllocationHandle allocate(std::uint64_t bytes) const;
  void map_at(Span span, CUmemGenericAllocationHandle memory) const;
  void map_own(const Spans& spans) const;
  void map_shared(const Spans& spans) const;

  AddressPlan plan_;
  CUmemLocation location_{};
  bool make_do_;
  std::vector<std::string> lacks_;
};

}  // namespace cudatrace::replay
