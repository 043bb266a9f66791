// The one door through which code of ours runs on the program's threads.
#pragma once

#include <exception>

#include "base/guard.h"
#include "report/report.h"
#include "stack/room.h"

namespace cudatrace::diagnose {

// The body's own CUDA calls pass the hooks unseen, errno is kept, the thread cannot be cancelled meanwhile
// and the stack is large enough. Whatever goes wrong in it, the program goes on.
template <typename Body>
void shielded(Body body) noexcept {
  const Guard guard;
  const NoCancel no_cancel;
  stack::with_room([&]() noexcept {
    try {
      body();
    } catch (const std::exception& error) {
      report::complain_of(error);
    }
  });
}

}  // namespace cudatrace::diagnose
