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

// Each has its own history, so that short-lived tensors do not push the driver's blocks out of it.
struct Level {
  std::map<std::uint64_t, Allocation> live;
  std::deque<Allocation> freed;  // newest first

  const Allocation* at_or_below(std::uint64_t pointer) const {
    const auto above = live.upper_bound(pointer);
    return above != live.begin() ? &std::prev(above)->second : nullptr;
  }
};

struct Ledger {
  std::mutex mutex;
  std::map<Depth, Level> levels;

  // Frees those that start in the range and are chosen. A part can span mappings, and goes with its first.
  void bury(Depth depth, std::uint64_t address, std::uint64_t bytes, StackId stack, bool with_context,
            const std::function<bool(const Allocation&)>& is_chosen) {
    const auto level = levels.find(depth);
    if (level == levels.end()) return;
    auto& [live, freed] = level->second;
    for (auto each = live.lower_bound(address); each != live.end() && each->first - address < bytes;) {
      if (!is_chosen(each->second)) {
        ++each;
        continue;
      }
      bury(depth + 1, each->first, each->second.bytes, stack, with_context, [](const auto&) { return true; });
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

void add_allocation(const Allocation& allocation) {
  const std::lock_guard lock(ledger->mutex);
  (ledger->levels[0].live[allocation.address] = allocation).made = next_tick();
}

bool add_part(Depth depth, std::uint64_t address, std::uint64_t bytes, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  const Allocation* whole = depth != 0 ? ledger->levels[depth - 1].at_or_below(address) : nullptr;
  if (whole == nullptr || !whole->holds(address)) return false;
  ledger->levels[depth].live[address] = {address,        bytes, whole->memory, whole->device,
                                         whole->context, stack, next_tick()};
  return true;
}

void free_allocations(std::uint64_t address, std::uint64_t bytes, Tick began, StackId stack, Depth depth) {
  const std::lock_guard lock(ledger->mutex);
  ledger->bury(depth, address, bytes, stack, false,
               [&](const Allocation& each) { return each.made < began; });
}

void free_allocations_of(const void* context, StackId stack) {
  const std::lock_guard lock(ledger->mutex);
  ledger->bury(0, 0, UINT64_MAX, stack, true,
               [&](const Allocation& each) { return each.context == context; });
}

std::optional<Allocation> allocation_at_or_below(std::uint64_t pointer, Depth depth) {
  const std::lock_guard lock(ledger->mutex);
  const Allocation* found = ledger->levels[depth].at_or_below(pointer);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<Allocation> freed_allocation_at(std::uint64_t pointer, Depth depth) {
  const std::lock_guard lock(ledger->mutex);
  const auto& freed = ledger->levels[depth].freed;
  const auto found = std::ranges::find_if(freed, [&](const auto& each) { return each.holds(pointer); });
  return found != freed.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Holder> holders(std::optional<int> device, Depth depth) {
  std::map<StackId, Holder> by_stack;
  {
    const std::lock_guard lock(ledger->mutex);
    for (const auto& [address, each] : ledger->levels[depth].live) {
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
