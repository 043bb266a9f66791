// Gives the process of a replay the addresses of the one that faulted. Nothing is ever given back.
#pragma once

#include <span>
#include <stdexcept>

#include <cuda.h>

#include "replay/address_plan.h"

namespace cudatrace::replay {

// Another process is laid out differently, and may have better luck.
struct AddressesTaken : std::runtime_error {
  explicit AddressesTaken(Span span);
};

class AddressSpace {
 public:
  // Make it before the driver is loaded: it holds the addresses against the loader's and the driver's use.
  explicit AddressSpace(AddressPlan plan);

  // Takes a current context. All then reads as zeros.
  void map(CUdevice device);
  // Whether the GPU lacked room, so that blank pages overlap.
  bool shares_blank_pages() const { return shares_blank_pages_; }
  bool holds(std::uint64_t address) const;
  void fill(std::uint64_t address, std::span<const char> bytes) const;
  // Once all is filled.
  void protect() const;

 private:
  void allow(Span span, CUmemAccess_flags access) const;
  CUmemGenericAllocationHandle allocate(std::uint64_t bytes) const;
  void map_at(Span span, CUmemGenericAllocationHandle memory) const;
  void map_own(const Spans& spans) const;
  void map_shared(const Spans& spans) const;

  AddressPlan plan_;
  CUmemLocation location_{};
  bool shares_blank_pages_ = false;
};

}  // namespace cudatrace::replay
