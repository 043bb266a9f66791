// Builds native stacks of any shape.
#pragma once

#include <cstdint>
#include <span>

namespace cudatrace::shapes {

using Path = std::span<const std::uint8_t>;
using Leaf = void (*)();

constexpr int kKinds = 7;
constexpr std::uint8_t kHugeFrame = kKinds;

// Calls through one frame for each element, whose value picks its kind, and then calls `leaf`.
void descend(Path path, Leaf leaf);

}  // namespace cudatrace::shapes
