// A fixed-size cache for the capture path.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace cudatrace::stack {

constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// Hashes two words into one.
inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  a ^= 0xa0761d6478bd642f;
  b ^= 0xe7037ed1a0b428db;
  // The halves apart, because GCC passes a whole 128-bit product through memory.
  return a * b ^ static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
}

// Maps non-zero keys to values, and forgets some when it is crowded. Zeroed memory is an empty Memo,
// and it has no constructor, so pages that are never used are never touched.
template <typename Value, std::size_t kSize>
class Memo {
 public:
  const Value* find(std::uint64_t key) const {
    for (std::size_t way = 0; way < kWays; ++way) {
      const Entry& entry = entries_[index(key, way)];
      if (entry.key == key) [[likely]]
        return &entry.value;
    }
    return nullptr;
  }

  const Value& put(std::uint64_t key, const Value& value) {
    std::size_t way = 0;
    while (way < kWays && entries_[index(key, way)].key != 0 && entries_[index(key, way)].key != key) ++way;
    if (way == kWays) way = evictions_++ % kWays;
    return (entries_[index(key, way)] = {key, value}).value;
  }

  void clear() {
    for (Entry& entry : entries_) {
      if (entry.key != 0) entry.key = 0;
    }
  }

 private:
  static_assert(std::has_single_bit(kSize));
  static constexpr std::size_t kWays = 8;

  struct Entry {
    std::uint64_t key;
    Value value;
  };

  static std::size_t index(std::uint64_t key, std::size_t way) {
    return ((key * kGoldenRatio >> (64 - std::countr_zero(kSize))) + way) % kSize;
  }

  alignas(64) std::array<Entry, kSize> entries_;
  std::size_t evictions_;
};

}  // namespace cudatrace::stack
