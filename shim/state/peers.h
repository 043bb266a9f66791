// Which GPUs the program has allowed to reach each other's memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace cudatrace::state {

constexpr unsigned kMostPeers = 64;
constinit inline std::array<std::atomic<std::uint64_t>, kMostPeers> peer_bits{};

// Without `to`, any GPU may be the one that was meant.
inline void allow_peer_access(unsigned from, std::optional<unsigned> to) {
  if (from < kMostPeers) peer_bits[from] |= to && *to < kMostPeers ? 1ULL << *to : ~0ULL;
}

inline bool has_peer_access(unsigned from, unsigned to) {
  return from >= kMostPeers || to >= kMostPeers || (peer_bits[from] >> to & 1) != 0;
}

}  // namespace cudatrace::state
