// The things that CUDA gives a program handles to, and what can become of them.
#pragma once

#include <cstdint>

namespace cudatrace::driver {

// scripts/call_traits.py gives each parameter its kind, by these names.
enum class Object : std::uint8_t {
  none,
  stream,
  event,
  module,
  library,
  kernel,  // a CUfunction or a CUkernel: a launch takes either
  graph,
  executable,
  context,
  ipc,  // the bytes that another process opens memory or an event with
};

enum class Fate : std::uint8_t {
  unknown,
  alive,
  null,
  wild,      // it is not the address of anything
  unseen,    // no call that we saw made it
  exported,  // by this process

  // It has ended.
  destroyed,
  unloaded,  // with its module or library
  reset,
  released,  // the last reference to its primary context
  context_destroyed,
};

constexpr bool has_ended(Fate fate) { return fate >= Fate::destroyed; }

}  // namespace cudatrace::driver
