// Which addresses a replay must get, and how it backs them.
#pragma once

#include <cstdint>
#include <vector>

#include "snapshot/snapshot.h"

namespace cudatrace::replay {

constexpr std::uint64_t kHostPageBytes = 4096;
constexpr std::uint64_t kGpuPageBytes = 2 << 20;
// The driver heeds a wish for an address only in whole steps of this size.
constexpr std::uint64_t kStepBytes = 32 << 20;

struct Span {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  std::uint64_t bytes() const { return end - start; }
  bool operator==(const Span&) const = default;
};

// In order, and apart from each other.
using Spans = std::vector<Span>;

Spans merged(Spans spans);
Spans without(const Spans& spans, const Spans& holes);
inline Spans within(const Spans& spans, const Spans& bounds) {
  return without(spans, without(spans, bounds));
}
bool touches(const Spans& spans, Span span);
inline bool holds(const Spans& spans, std::uint64_t address) {
  return touches(spans, {address, address + 1});
}
std::uint64_t bytes_of(const Spans& spans);

struct AddressPlan {
  Spans reserved;   // from the driver
  Spans device;     // of those, what is mapped
  Spans read_only;  // of those
  Spans blank;      // of `device`, the pages of which nothing was saved
  Spans host;       // ordinary memory, registered with the driver
  Spans kept_free;  // around the address that faulted, so that the driver puts nothing there
};

AddressPlan plan_addresses(const snapshot::Snapshot& snapshot);

// Whether the address that faulted lay outside all mappings, but shares a GPU page with one.
bool covers_fault(const AddressPlan& plan, const snapshot::Snapshot& snapshot);

}  // namespace cudatrace::replay
