// A hash map for the hot path, keyed by an address.
#pragma once

#include <cstdint>

#include <tsl/robin_map.h>

namespace cudatrace {

// The table goes by a hash's low bits, which are the same in all aligned addresses.
struct AddressHash {
  std::size_t operator()(std::uintptr_t address) const { return address * 0x9E3779B97F4A7C15 >> 32; }
  std::size_t operator()(const void* address) const {
    return (*this)(reinterpret_cast<std::uintptr_t>(address));
  }
};

template <typename Key, typename Value>
using PointerMap = tsl::robin_map<Key, Value, AddressHash>;

}  // namespace cudatrace
