#include "replay/moves.h"

#include <algorithm>
#include <cstring>

#include "replay/address_plan.h"

namespace cudatrace::replay {

void Moves::add(std::uint64_t from, std::uint64_t bytes, std::uint64_t to) {
  moves_.try_emplace(from, Move{bytes, to});
  lowest_ = std::min(lowest_, from);
  highest_ = std::max(highest_, from + bytes);
}

std::optional<std::uint64_t> Moves::follow(std::uint64_t pointer) const {
  if (pointer < lowest_ || pointer > highest_) return std::nullopt;
  const auto& [from, move] = *std::prev(moves_.upper_bound(pointer));
  const std::uint64_t offset = pointer - from;
  const bool follows =
      offset == 0 || offset < move.bytes || (offset == move.bytes && pointer % kGpuPageBytes != 0);
  return follows ? std::optional(move.to + offset) : std::nullopt;
}

void Moves::apply(std::uint64_t address, std::span<char> bytes) const {
  if (moves_.empty()) return;
  std::uint64_t word = 0;
  for (std::size_t at = -address % sizeof word; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    if (const auto moved = follow(word)) std::memcpy(&bytes[at], &*moved, sizeof word);
  }
}

}  // namespace cudatrace::replay
