// Gives the process of a replay the addresses of the one that faulted. Nothing is ever given back.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda.h>

#include "replay/address_plan.h"
#include "replay/moves.h"

namespace cudatrace::replay {

// Another process is laid out differently, and may have better luck.
struct AddressesTaken : std::runtime_error {
  explicit AddressesTaken(Span span);
};

// Its addresses are those of the snapshot.
class AddressSpace {
 public:
  // Make it before the driver is loaded. With `make_do`, memory whose addresses are taken is moved.
  AddressSpace(AddressPlan plan, bool make_do);

  // Call it right after cuInit, before a context or a sanitizer takes addresses of its own.
  void reserve();
  // Takes a current context. All then reads as zeros.
  void map(CUdevice device);
  bool holds(std::uint64_t address) const;
  void fill(std::uint64_t address, std::span<const char> bytes) const;
  // Once all is filled.
  void protect() const;

  const Moves& moves() const { return moves_; }
  // The snapshot's address for one of this process.
  std::uint64_t original(std::uint64_t address) const { return back_.follow(address).value_or(address); }
  // How it differs from the snapshot, in words.
  const std::vector<std::string>& lacks() const { return lacks_; }

 private:
  std::uint64_t actual(std::uint64_t address) const { return moves_.follow(address).value_or(address); }
  // `used` has the parts of the span that pointers may lead to.
  void settle(Span span, std::uint64_t got, const Spans& used);
  void allow(Span span, CUmemAccess_flags access) const;
  CUmemGenericAllocationHandle allocate(std::uint64_t bytes) const;
  void map_at(Span span, CUmemGenericAllocationHandle memory) const;
  void map_own(const Spans& spans) const;
  void map_shared(const Spans& spans) const;

  AddressPlan plan_;
  bool make_do_;
  CUmemLocation location_{};
  Moves moves_;
  Moves back_;
  std::vector<std::string> lacks_;
};

}  // namespace cudatrace::replay
