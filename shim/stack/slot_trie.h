// Recognises a native stack that was seen before, without unwinding it.
//
// Unwinding reads a series of stack slots, and which slot comes next depends only on the values so far.
// So if the same slots hold the same values, the stack is the same. The trie keeps these series,
// innermost first. Checking one is fast because, unlike in unwinding, no read waits for the one before.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "processor/registers.h"
#include "stack/memo.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// Zeroed memory is an empty trie.
class SlotTrie {
 public:
  // `used` is the part of the thread's stack from the innermost frame on; no slot outside it is read.
  std::optional<std::uint32_t> find(Range used) const {
    const Stop stop = follow(used);
    return stop.found ? std::optional(static_cast<std::uint32_t>(stop.key)) : std::nullopt;
  }

  // Remembers the present values of `slots`, which unwinding the present stack has read in that order.
  // Does nothing if there is no room, or a slot lies over 512 KiB from the first.
  void add(Range used, std::span<const Address> slots, std::uint32_t result);
  void clear();

 private:
  // A check is one word: the value to expect, and in the low bits the slot's place in words. A series ends
  // with a check that holds the result, and that fails, so that the loop needs no other test.
  static constexpr std::uint64_t kEnd =
      std::uint64_t{1} << 63 | offsetof(processor::FrameRecord, return_address) / sizeof(Address);
  static constexpr int kPlaceBits = 16;
  static constexpr int kValueBits = 47;
  static constexpr std::size_t kMostChecks = std::size_t{1} << (64 - kValueBits);

  struct Stop {
    bool found;
    std::size_t checked;  // slots
    std::uint64_t key;    // the result, or else the key of the missing branch; 0 if there can be none
  };

  // Where the series goes on that has `value` at the check `index`. Index 0 is the root.
  static std::uint64_t branch_key(std::size_t index, Address value) {
    return value >> kValueBits == 0 ? index << kValueBits | value : 0;
  }

  [[gnu::no_sanitize("address", "thread")]] Stop follow(Range used) const {
    std::uint64_t key = branch_key(0, used.begin);
    const std::uint32_t* branch = key != 0 ? branches_.find(key) : nullptr;
    // A series from the root follows the end of its stack: an earlier thread's may have been larger.
    if (branch == nullptr || checks_[*branch - 1] != used.end) return {false, 0, key};
    const auto* slots = reinterpret_cast<const Address*>(used.begin);
    for (std::size_t checked = 0;;) {
      const std::uint64_t* check = &checks_[*branch];
#pragma GCC unroll 4
      while (slots[static_cast<std::uint16_t>(*check)] == *check >> kPlaceBits) ++check;
      if ((*check & kEnd) == kEnd) return {true, 0, *check >> kPlaceBits};
      checked += check - &checks_[*branch] + 1;
      key = branch_key(check - checks_.data(), slots[static_cast<std::uint16_t>(*check)]);
      branch = key != 0 ? branches_.find(key) : nullptr;
      if (branch == nullptr) return {false, checked, key};
    }
  }

  Memo<std::uint32_t, 8192> branches_;
  std::array<std::uint64_t, kMostChecks> checks_;
  std::size_t size_;
  std::size_t refused_;
};

}  // namespace cudatrace::stack
