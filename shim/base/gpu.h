// Plain values that describe GPU work and memory.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudatrace {

using Dimensions = std::array<unsigned, 3>;

constexpr std::uint64_t volume(const Dimensions& size) { return std::uint64_t{size[0]} * size[1] * size[2]; }

struct LaunchShape {
  Dimensions grid{};
  Dimensions block{};
  unsigned shared_bytes = 0;

  bool operator==(const LaunchShape&) const = default;
};

// The part of a CUlaunchAttribute that any attribute uses.
struct LaunchAttribute {
  std::uint32_t id = 0;
  std::array<std::uint32_t, 8> value{};
};

enum class WorkKind : std::uint8_t {
  kernel,
  copy,    // or a memset
  replay,  // of a graph
  opaque,  // runs device code that we cannot see into, such as a conditional graph node
  wait,    // for the host or a value: it can hold a stream up, but not fault
  none,    // a graph node that only orders others
};

// Both ends of a copy, where they are plain addresses. A memset has no source.
struct CopyRange {
  std::uint64_t destination = 0;
  std::uint64_t source = 0;
  std::uint64_t bytes = 0;
  bool fills = false;  // it is a memset
};

// NCCL's kernels wait for their peers.
constexpr bool is_collective(std::string_view kernel) { return kernel.starts_with("nccl"); }

enum class Memory : std::uint8_t { device, pinned, managed, pooled, mapped, imported };

}  // namespace cudatrace
