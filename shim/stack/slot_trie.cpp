#include "stack/slot_trie.h"

#include <utility>

namespace cudatrace::stack {
namespace {

// A full trie is kept for a while: a loop with more stacks than fit would never gain from a fresh one.
constexpr std::size_t kRefusalsBeforeClearing = 100'000;

}  // namespace

void SlotTrie::add(Range used, std::span<const Address> slots, std::uint32_t result) {
  const Stop stop = follow(used);
  if (stop.found || stop.key == 0 || stop.checked > slots.size()) return;
  if (size_ + slots.size() + 2 > kMostChecks) {
    if (++refused_ == kRefusalsBeforeClearing) clear();
    return;
  }
  std::size_t end = size_;
  if (stop.checked == 0) checks_[end++] = used.end;
  const std::size_t begin = end;
  for (std::size_t i = stop.checked; i < slots.size(); ++i) {
    const auto bytes = static_cast<std::intptr_t>(slots[i] - (i == 0 ? used.begin : slots[i - 1]));
    const std::intptr_t distance = bytes / std::intptr_t{sizeof(Address)};
    const auto value = peek<Address>(slots[i]);
    if (distance == 0 || !std::in_range<std::int16_t>(distance) || value >> kValueBits != 0) return;
    checks_[end++] = value << kDistanceBits | static_cast<std::uint16_t>(distance);
  }
  checks_[end++] = std::uint64_t{result} << kDistanceBits;
  branches_.put(stop.key, begin);
  size_ = end;
}

void SlotTrie::clear() {
  branches_.clear();
  size_ = 0;
  refused_ = 0;
}

}  // namespace cudatrace::stack
