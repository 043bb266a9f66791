#include "state/ledger.h"

#include <algorithm>
#include <deque>
#include <functional>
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

  // Frees those that start in the range and are chosen.
  void bury(std::uint64_t address, std::uint64_t bytes, StackId stack, bool with_context,
            const std::function<bool(const Allocation&)>& is_chosen) {
    for (auto each = live.lower_bound(address); each != live.end() && each->first - address < bytes;) {
      if (!is_chosen(each->second)) {
        ++each;
        continue;
      }
      Allocation& gone = freed.emplace_front(each->second);
      gone.freed_at = stack;
      gone.freed = next_tick();
      gone.ended_with_context = with_context;
      if (freed.size() > kMostFreed) freed.pop_back();
      each = live.erase(each);
    }
  }
};

constinit PerProcess<Ledger> ledger;

}  // namespace

Tick add_allocation(const Allocation& allocation) {
  const std::lock_guard lock(ledger->mutex);
  return (ledger->live[allocation.address] = allocation).made = next_tick();
}

void free_allocations(std::uint64_t address, std::uint64_t bytes, Tick began, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  ledger->bury(address, bytes, stack, false, [&](const Allocation& each) { return each.made < began; });
}

void free_allocations_of(const void* context, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  ledger->bury(0, UINT64_MAX, stack, true, [&](const Allocation& each) { return each.context == context; });
}

std::optional<Allocation> allocation_at_or_below(std::uint64_t pointer) {
  const std::lock_guard lock(ledger->mutex);
  const auto above = ledger->live.upper_bound(pointer);
  return above != ledger->live.begin() ? std::optional(std::prev(above)->second) : std::nullopt;
}

std::optional<Allocation> freed_allocation_at(std::uint64_t pointer) {
  const std::lock_guard lock(ledger->mutex);
  const auto& freed = ledger->freed;
  const auto found = std::ranges::find_if(freed, [&](const auto& each) { return each.holds(pointer); });
  return found != freed.end() ? std::optional(*found) : std::nullopt;
}

std::optional<Allocation> guarded_allocation_around(std::uint64_t pointer, Tick moment) {
  const auto fits = [&](const Allocation& each) {
    return each.guard && each.guard->surrounds(pointer) && each.made < moment;
  };
  const std::lock_guard lock(ledger->mutex);
  const auto above = ledger->live.upper_bound(pointer);
  if (above != ledger->live.end() && fits(above->second)) return above->second;
  if (above != ledger->live.begin() && fits(std::prev(above)->second)) return std::prev(above)->second;
  const auto found = std::ranges::find_if(ledger->freed, fits);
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
      holder = {each.stack, holder.bytes + each.bytes, holder.count + 1, each.caller};
    }
  }
  std::vector<Holder> sorted;
  sorted.reserve(by_stack.size());
  for (const auto& [stack, holder] : by_stack) sorted.push_back(holder);
  std::ranges::sort(sorted, std::greater(), &Holder::bytes);
  return sorted;
}

}  // namespace cudatrace::state
