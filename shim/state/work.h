// One piece of work that the program gave to the GPU.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "base/gpu.h"
#include "report/flight.h"
#include "stack/stack.h"

namespace cudatrace::state {

// A logical clock for the whole process. If one call's last tick is below another's first, the
// driver saw them in that order.
using Tick = std::uint64_t;
inline Tick next_tick() {
  // Every launch of every thread writes to it, so nothing that they read may share its cache line.
  static constinit struct alignas(64) { std::atomic<Tick> now = 0; } clock;
  return ++clock.now;
}

struct Kernel;
struct GraphPlan;

// Whether the driver's counter says that a launch has started.
enum class Start : std::uint8_t { unknown, no, yes };

struct Work {
  WorkKind kind = WorkKind::none;
  const char* call = "";     // the call that queued it
  std::uint64_t launch = 0;  // its number among the process's launches, or 0
  StackId stack = StackId::none;
  int thread = 0;

  const Kernel* kernel = nullptr;
  LaunchShape shape;
  bool overlaps = false;  // a programmatic dependent launch: it may start before the one before has ended
  Start start = Start::unknown;  // set in a view
  bool marker_withheld = false;  // so as not to fill the queue of a stream that stood still
  // Laid out as in kernel->parameters. The launch's attributes follow, which spares them a buffer of their
  // own.
  std::vector<std::byte> arguments;
  std::uint8_t attribute_count = 0;
  std::uint16_t library_bytes = 0;  // and then comes a LibraryRecord, if a library launched it
  CopyRange copy;
  std::shared_ptr<const GraphPlan> graph;
  std::uint64_t replay = 0;

  Tick began = 0;  // before the program's call
  Tick ended = 0;  // after its marker was queued
  Tick seen_finished = UINT64_MAX;
  flight::Ticket ticket = flight::Ticket::none;

  bool can_fault() const { return kind != WorkKind::wait && kind != WorkKind::none; }

  std::span<const std::byte> argument_bytes() const {
    return std::span(arguments).first(arguments.size() - attribute_count * sizeof(LaunchAttribute) -
                                      library_bytes);
  }
  void add_attribute(const LaunchAttribute& attribute) {
    const auto bytes = std::as_bytes(std::span(&attribute, 1));
    arguments.insert(arguments.end(), bytes.begin(), bytes.end());
    ++attribute_count;
  }
  std::vector<LaunchAttribute> attributes() const {
    std::vector<LaunchAttribute> all(attribute_count);
    if (!all.empty())
      std::memcpy(all.data(), &arguments[argument_bytes().size()], all.size() * sizeof(LaunchAttribute));
    return all;
  }
};

}  // namespace cudatrace::state
