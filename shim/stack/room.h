// A larger stack for threads whose own is too small for a report.
#pragma once

#include "base/guard.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// The addresses of this thread's stack from which there is room enough. Empty until it has been asked.
CT_THREAD_LOCAL inline Range roomy;
// While the thread runs on its spare stack: the frame on its own from which it came.
CT_THREAD_LOCAL inline const void* switched_at = nullptr;

void run_with_room(void (*run)(void*), void* body) noexcept;

template <typename Body>
[[gnu::always_inline]] inline void with_room(Body body) noexcept {
  // One copy of the body, called directly on the usual path.
  void (*const run)(void*) = [](void* given) { (*static_cast<Body*>(given))(); };
  if (roomy.holds(reinterpret_cast<Address>(&body))) [[likely]]
    return run(&body);
  run_with_room(run, &body);
}

}  // namespace cudatrace::stack
