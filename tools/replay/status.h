// The exit statuses of `cudatrace replay`. Bad input, a refused snapshot included, gives 2.
#pragma once

#include <stdexcept>

namespace cudatrace::replay {

constexpr int kRecurred = 0;
constexpr int kDidNotRecur = 1;
constexpr int kCannotReplay = 3;

// The snapshot is sound, but this machine cannot run it.
struct CannotReplay : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cudatrace::replay
