#include "stack/slot_trie.h"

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
    const std::size_t place = (slots[i] - used.begin) / sizeof(Address);
    const auto value = peek<Address>(slots[i]);
    if (place >> kPlaceBits != 0 || value >> kValueBits != 0) return;
    checks_[end++] = value << kPlaceBits | place;
  }
  checks_[end++] = std::uint64_t{result} << kPlaceBits | kEnd;
  branches_.put(stop.key, begin);
  size_ = end;
}

void SlotTrie::clear() {
  branches_.clear();
  size_ = 0;
  refused_ = 0;
}

}  // namespace cudatrace::stack
