#include "state/ledger.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "base/per_process.h"

namespace cudatrace::state {
namespace {

constexpr std::size_t kMostFreed = 8192;

struct Ledger {
  std::mutex mutex;
  std::map<std::uint64_t, Allocation> live;
  std::deque<Allocation> freed;  // newest first

  auto bury(std::map<std::uint64_t, Allocation>::iterator entry, StackId stack) {
    Allocation& allocation = freed.emplace_front(entry->second);
    allocation.freed_at = stack;
    allocation.freed = next_tick();
    if (freed.size() > kMostFreed) freed.pop_back();
    return live.erase(entry);
  }
};

constinit PerProcess<Ledger> ledger;

}  // namespace

void add_allocation(const Allocation& allocation) {
  const std::lock_guard lock(ledger->mutex);
  (ledger->live[allocation.address] = allocation).made = next_tick();
}

void free_allocations(std::uint64_t address, std::uint64_t bytes, Tick began, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  auto each = ledger->live.lower_bound(address);
  while (each != ledger->live.end() && each->first - address < bytes) {
    each = each->second.made < began ? ledger->bury(each, stack) : std::next(each);
  }
}

void free_allocations_of(const void* context, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  for (auto each = ledger->live.begin(); each != ledger->live.end();) {
    each->second.ended_with_context = each->second.context == context;
    each = each->second.ended_with_context ? ledger->bury(each, stack) : std::next(each);
  }
}

std::optional<Allocation> allocation_at_or_below(std::uint64_t pointer) {
  const std::lock_guard lock(ledger->mutex);
  const auto above = ledger->live.upper_bound(pointer);
  if (above == ledger->live.begin()) return std::nullopt;
  return std::prev(above)->second;
}

std::optional<Allocation> freed_allocation_at(std::uint64_t pointer) {
  const std::lock_guard lock(ledger->mutex);
  const auto found =
      std::ranges::find_if(ledger->freed, [&](const auto& each) { return each.holds(pointer); });
  return found != ledger->freed.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Holder> holders(std::optional<int> device) {
  std::map<StackId, Holder> by_stack;
  {
    const std::lock_guard lock(ledger->mutex);
    for (const auto& [address, each] : ledger->live) {
      const bool pinned = each.memory == Memory::pinned;
      if (device ? pinned || each.device != *device || each.memory == Memory::imported : !pinned) continue;
      Holder& holder = by_stack[each.stack];
      holder = {each.stack, holder.bytes + each.bytes, holder.count + 1};
    }
  }
  std::vector<Holder> sorted;
  sorted.reserve(by_stack.size());
  for (const auto& [stack, holder] : by_stack) sorted.push_back(holder);
  std::ranges::sort(sorted, std::greater(), &Holder::bytes);
  return sorted;
}

}  // namespace cudatrace::state
