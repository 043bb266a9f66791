// A module's variables and functions get new addresses in a replay. This makes pointers follow them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>

namespace cudatrace::replay {

class Moves {
 public:
  void add(std::uint64_t from, std::uint64_t bytes, std::uint64_t to);
  // A pointer just past the end counts too, unless something else may start there.
  std::optional<std::uint64_t> follow(std::uint64_t pointer) const;
  // Rewrites each aligned word that points into something that has moved. `bytes` lay at `address`.
  void apply(std::uint64_t address, std::span<char> bytes) const;

 private:
  struct Move {
    std::uint64_t bytes = 0;
    std::uint64_t to = 0;
  };

  std::map<std::uint64_t, Move> moves_;
  std::uint64_t lowest_ = UINT64_MAX;
  std::uint64_t highest_ = 0;
};

}  // namespace cudatrace::replay
