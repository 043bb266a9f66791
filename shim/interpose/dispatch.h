// What the other hooks tell the code that runs around every call.
#pragma once

#include <exception>

#include "base/guard.h"
#include "interpose/call.h"
#include "report/report.h"

namespace cudatrace::interpose {

// Runs code of ours inside the traced program. Whatever goes wrong in it, the program goes on.
template <typename Body>
void shielded(Body body) noexcept {
  const Guard guard;
  try {
    body();
  } catch (const std::exception& error) {
    try {
      report::complain(std::string("an internal error may leave gaps in this log: ") + error.what());
    } catch (const std::exception&) {
      // With no memory left, there is no way to say so.
    }
  }
}

// What the trait kStack does, for a hook that decides by itself.
inline void take_stack(Call& call) {
  call.stack = stack::capture();
  state::Thread::current().stack.store(call.stack, std::memory_order_relaxed);
}

bool inside_call();
void note_launch(std::uint64_t number, const state::Kernel* kernel);
void note_library_opened();
void note_fork();

}  // namespace cudatrace::interpose
