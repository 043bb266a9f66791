// One piece of work that the program gave to the GPU.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "report/flight.h"
#include "stack/stack.h"

namespace cudatrace::state {

// A logical clock for the whole process. If one call's last tick is below another's first, the
// driver saw them in that order.
using Tick = std::uint64_t;
inline Tick next_tick() {
  static constinit std::atomic<Tick> clock = 0;
  return ++clock;
}

struct Kernel;
struct GraphPlan;

using Dimensions = std::array<unsigned, 3>;

struct LaunchShape {
  Dimensions grid{};
  Dimensions block{};
  unsigned shared_bytes = 0;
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
};

struct Work {
  WorkKind kind = WorkKind::none;
  const char* call = "";     // the call that queued it
  std::uint64_t launch = 0;  // its number among the process's launches, or 0
  StackId stack = StackId::none;
  int thread = 0;

  const Kernel* kernel = nullptr;
  LaunchShape shape;
  bool overlaps = false;  // a programmatic dependent launch: it may start before the one before has ended
  std::vector<std::byte> arguments;  // laid out as in kernel->parameters
  CopyRange copy;
  std::shared_ptr<const GraphPlan> graph;
  std::uint64_t replay = 0;

  Tick began = 0;  // before the program's call
  Tick ended = 0;  // after its marker was queued
  Tick seen_finished = UINT64_MAX;
  flight::Ticket ticket = flight::Ticket::none;

  bool can_fault() const { return kind != WorkKind::wait && kind != WorkKind::none; }
};

}  // namespace cudatrace::state
