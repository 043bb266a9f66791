#include "evidence/snapshot_space.h"

#include <algorithm>
#include <array>
#include <set>

#include "evidence/snapshot_reach.h"

namespace cudatrace::evidence {
namespace {

using Kind = snapshot::Mapping::Kind;
using explain::kPageBytes;

constexpr std::uint64_t kLargePage = 2 << 20;
constexpr std::uint64_t kLongestOverrun = 64 << 20;

// Where driver 580 puts a context's own memory in every process. Pairs of small integers such as (7, 2) look
// like pointers to it, and a replay, which cannot have these addresses, would rewrite them.
constexpr std::array kDriversRanges = {Range{0x2'0000'0000, 1ULL << 32}, Range{0x100'0000'0000, 1ULL << 32}};

// The heap of kernels' malloc lies there too, and is known by its size.
bool is_drivers_own(const snapshot::Mapping& mapping, std::uint64_t heap_bytes) {
  const bool is_heap =
      mapping.bytes >= heap_bytes && mapping.bytes - heap_bytes <= kLargePage + heap_bytes / 8;
  return !is_heap && std::ranges::any_of(kDriversRanges, [&](Range each) {
    return mapping.address - each.start < each.bytes;
  });
}

Range overlap_of(Range one, Range other) {
  const std::uint64_t start = std::max(one.start, other.start);
  return {start, std::max(start, std::min(one.end(), other.end())) - start};
}

Range whole_pages(Range range) {
  const std::uint64_t start = range.start / kPageBytes * kPageBytes;
  return {start, (range.end() - start + kPageBytes - 1) / kPageBytes * kPageBytes};
}

// The first entry that ends behind an address, in a map of areas.
auto first_reaching(auto& areas, std::uint64_t address) {
  auto found = areas.upper_bound(address);
  if (found != areas.begin() && std::prev(found)->second.end() > address) --found;
  return found;
}

// How far a range lies from the nearest of some others, which are in order and do not overlap it.
std::uint64_t distance(Range range, const std::vector<Range>& others) {
  const auto next = std::ranges::upper_bound(others, range.start, {}, &Range::start);
  return std::min(next != others.end() ? next->start - range.end() : UINT64_MAX,
                  next != others.begin() ? range.start - std::prev(next)->end() : UINT64_MAX);
}

}  // namespace

void Blocks::add(Range range) {
  const auto next = ends_.lower_bound(range.start);
  if (range.bytes != 0 && !at(range.start) && (next == ends_.end() || next->first >= range.end()))
    ends_.emplace_hint(next, range.start, range.end());
}

std::optional<Range> Blocks::at(std::uint64_t address) const {
  const auto next = ends_.upper_bound(address);
  if (next == ends_.begin()) return std::nullopt;
  const auto& [start, end] = *std::prev(next);
  return address < end ? std::optional(Range{start, end - start}) : std::nullopt;
}

AddressSpace::AddressSpace(const std::vector<Range>& mapped, std::vector<state::Allocation> allocations,
                           std::uint64_t heap_bytes)
    : allocations_(std::move(allocations)) {
  for (const Range& each : mapped) areas_[each.start] = {{each.start, each.bytes}};
  RangeSet joined;  // one buffer may be mapped piece by piece
  for (const state::Allocation& each : allocations_) {
    add_allocation(each);
    if (each.memory == Memory::mapped) {
      joined.add({each.address, each.bytes});
    } else {
      allocated_.add({each.address, each.bytes});
    }
  }
  for (const Range& each : joined.ranges()) allocated_.add(each);
  std::erase_if(areas_, [&](const auto& each) {
    return !each.second.of_program && is_drivers_own(each.second, heap_bytes);
  });
  find_runs();
}

std::vector<AddressSpace::Area*> AddressSpace::areas_in(Range range) {
  std::vector<Area*> found;
  for (auto each = first_reaching(areas_, range.start); each != areas_.end() && each->first < range.end();
       ++each)
    found.push_back(&each->second);
  return found;
}

void AddressSpace::add_allocation(const state::Allocation& allocation) {
  const Kind kind = allocation.memory == Memory::pinned    ? Kind::host
                    : allocation.memory == Memory::managed ? Kind::managed
                                                           : Kind::device;
  const Range pages = whole_pages({allocation.address, allocation.bytes});
  RangeSet covered;
  for (Area* each : areas_in({allocation.address, allocation.bytes})) {
    each->kind = kind;
    each->of_program = true;
  }
  if (kind == Kind::device) return;
  // The driver is not heard mapping managed memory, nor all of the host's.
  for (const Area* each : areas_in(pages)) covered.add({each->address, each->bytes});
  for (const Range& gap : covered.add(pages)) areas_[gap.start] = {{gap.start, gap.bytes, kind}, true};
}

void AddressSpace::find_runs() {
  RangeSet runs;
  for (const auto& [address, area] : areas_) runs.add({address, area.bytes});
  for (const Range& run : runs.ranges()) {
    for (Area* each : areas_in(run)) each->run = run;
  }
  extent_ = areas_.empty()
                ? Range{}
                : Range{areas_.begin()->first, areas_.rbegin()->second.end() - areas_.begin()->first};
}

void AddressSpace::refuse_page(std::uint64_t page, bool only_writes) {
  for (Area* each : areas_in({page, 1})) {
    each->read_only = true;
    if (!only_writes) areas_.erase(std::uint64_t{each->address});
  }
  find_runs();
}

void AddressSpace::forget_drivers_mapping(std::uint64_t address) {
  const std::vector<Area*> found = areas_in({address, 1});
  if (!found.empty() && !found.front()->of_program) refuse_page(address, false);
}

Blocks AddressSpace::index_of(const std::vector<state::TensorLife>& tensors,
                              std::span<const state::Tick> moments) const {
  Blocks index;
  const auto add = [&](const state::TensorLife& tensor) {
    // One that lay here before the driver's block did is none of its own.
    const auto next = std::ranges::upper_bound(allocations_, tensor.address, {}, &state::Allocation::address);
    if (next != allocations_.begin() && std::prev(next)->made < tensor.made)
      index.add({tensor.address, tensor.bytes});
  };
  for (const state::Tick moment : moments) {
    for (const state::TensorLife& each : tensors) {
      if (each.lives_at(moment)) add(each);
    }
  }
  std::for_each(tensors.rbegin(), tensors.rend(), add);
  return index;
}

const snapshot::Mapping* AddressSpace::mapping_at(std::uint64_t address) const {
  if (address - extent_.start >= extent_.bytes) return nullptr;
  const auto found = first_reaching(areas_, address);
  return found != areas_.end() && found->first <= address ? &found->second : nullptr;
}

Range AddressSpace::mapped_around(std::uint64_t address, Range range) const {
  return overlap_of(range, first_reaching(areas_, address)->second.run);
}

std::optional<Range> AddressSpace::block_at(std::uint64_t address, const Blocks& tensors) const {
  const snapshot::Mapping* mapping = mapping_at(address);
  if (mapping == nullptr) return std::nullopt;
  std::optional<Range> block = tensors.at(address);
  if (!block) block = allocated_.at(address);
  // A pointer just behind a buffer marks its end, and is no reason to save all that shares its mapping.
  if (!block && (block = allocated_.at(address - 1)) && mapping_at(address - 1) == nullptr) block.reset();
  return mapped_around(address, block.value_or(Range{mapping->address, mapping->bytes}));
}

AddressSpace::Choice AddressSpace::choose_mappings(const std::vector<Range>& needed,
                                                   std::uint64_t spare) const {
  Choice choice;
  std::set<std::uint64_t> chosen;
  std::set<std::uint64_t> runs;
  for (const Range& range : needed) {
    for (auto each = first_reaching(areas_, range.start); each != areas_.end() && each->first < range.end();
         ++each) {
      chosen.insert(each->first);
      runs.insert(each->second.run.start);
    }
  }
  std::vector<Range> held;
  for (const std::uint64_t address : chosen) {
    choice.mappings.push_back(areas_.at(address));
    held.push_back({address, choice.mappings.back().bytes});
  }
  std::multimap<std::uint64_t, const Area*> others;  // by distance
  for (const auto& [address, area] : areas_) {
    if (chosen.contains(address)) continue;
    const std::uint64_t gap = distance({address, area.bytes}, held);
    // The driver's own count only where an overrun may have crossed them, and if they are whole large pages.
    const bool adjoins = runs.contains(area.run.start) && gap + area.bytes <= kLongestOverrun &&
                         (address | area.bytes) % kLargePage == 0;
    if (area.of_program || adjoins) others.emplace(gap, &area);
  }
  for (const auto& [gap, area] : others) {
    if (area->bytes <= spare && choice.mappings.size() < snapshot::kMostEntries) {
      spare -= area->bytes;
      choice.mappings.push_back(*area);
    } else if (area->of_program) {
      choice.left_out += area->bytes;
    }
  }
  return choice;
}

}  // namespace cudatrace::evidence
