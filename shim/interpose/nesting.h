// The intercepted calls that a thread is inside: cudart's, and the driver's within that.
//
// Levels are known by the address of their frame, so that an exception or a longjmp out of a callback leaves
// nothing that a later call could not tell is stale.
#pragma once

#include "interpose/api.h"

namespace cudatrace::interpose {

struct alignas(4) Callee {
  Family family = Family::driver;
  std::uint16_t entry = 0;
};

class Nesting {
 public:
  struct Level {
    // Its CallWords or, if it has no others, just their registers. Null if there is no such call.
    const void* frame = nullptr;
    Callee callee;
  };

  // The call that the program made, while the thread is inside any.
  const Entry& entry() const { return kEntries[outer_.callee.entry]; }
  const void* caller() const { return caller_; }
  Level outermost() const { return outer_; }
  Level innermost() const { return inner_.frame != nullptr ? inner_ : outer_; }
  bool inside_call() const { return outer_.frame != nullptr; }

  // Drops the levels that cannot lie around `frame`.
  void forget_below(const void* frame) {
    if (outer_.frame <= frame) outer_.frame = nullptr;
    if (inner_.frame <= frame || !inside_call()) inner_.frame = nullptr;
  }

  // cudart calls only the driver, and that calls nobody. Any other call inside theirs comes from a callback
  // or from another preload, and passes through unseen.
  bool admits(Family family) const {
    return !inside_call() ||
           (inner_.frame == nullptr && outer_.callee.family == Family::runtime && family == Family::driver);
  }

  void enter_outermost(const void* frame, Callee callee, const void* caller) {
    outer_.frame = frame;
    outer_.callee = callee;
    caller_ = caller;
  }
  void enter_inner(const void* frame, Callee callee) { inner_ = {frame, callee}; }
  void leave_outermost() { outer_.frame = inner_.frame = nullptr; }
  void leave_inner() { inner_.frame = nullptr; }

 private:
  Level outer_;
  Level inner_;
  const void* caller_ = nullptr;
};

const Nesting& calls_of_this_thread();

}  // namespace cudatrace::interpose
