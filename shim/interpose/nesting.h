// The intercepted calls that a thread is inside: cudart's, and the driver's within that.
//
// Each call keeps the level around it in its own frame. Levels are known by the address of that frame, so
// that an exception or a longjmp out of a callback leaves nothing that a later call could not tell is stale.
#pragma once

#include "interpose/api.h"

namespace cudatrace::interpose {

class Nesting {
 public:
  struct Level {
    // Its CallWords or, if it has no others, just their registers. Null outside all calls.
    const void* frame = nullptr;
    Family family = Family::driver;
    std::uint16_t entry = 0;
  };

  // The call that the program made, while the thread is inside any.
  const Entry& entry() const { return *entry_; }
  const void* caller() const { return caller_; }
  Level outermost() const { return outermost_; }
  bool inside_call() const { return innermost_.frame != nullptr; }

  // The level around a call that begins in `frame`.
  Level around(const void* frame) {
    if (inside_call() && innermost_.frame <= frame)
      innermost_ = outermost_.frame > frame ? outermost_ : Level{};
    return innermost_;
  }

  // cudart calls only the driver, and that calls nobody. Any other call inside theirs comes from a callback
  // or from another preload, and passes through unseen.
  static bool admits(Level around, Family family) {
    return around.frame == nullptr || (around.family == Family::runtime && family == Family::driver);
  }

  void enter(Level level, const Entry& entry, const void* caller) {
    level.entry = entry.index();
    if (!inside_call()) {
      outermost_ = level;
      entry_ = &entry;
      caller_ = caller;
    }
    innermost_ = level;
  }
  void leave(Level around) { innermost_ = around; }

 private:
  Level innermost_;
  Level outermost_;
  const Entry* entry_ = nullptr;
  const void* caller_ = nullptr;
};

const Nesting& calls_of_this_thread();

}  // namespace cudatrace::interpose
