// What the other hooks tell the code that runs around every call.
#pragma once

#include "diagnose/diagnose.h"
#include "diagnose/shield.h"
#include "interpose/call.h"

namespace cudatrace::interpose {

using diagnose::shielded;

// What the trait kStack does, for a hook that decides by itself.
inline void take_stack(Call& call) {
  call.stack = stack::capture();
  state::Thread::current().stack.store(call.stack, std::memory_order_relaxed);
}

bool inside_call();
void note_library_opened();
void note_fork();

}  // namespace cudatrace::interpose
