// The only way in which cudatrace waits: by polling, with a bound.
#pragma once

#include <chrono>
#include <thread>

#include "base/guard.h"

namespace cudatrace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Returns whether `ready` became true in time. It spins at first, because most waits are shorter
// than a sleep, and later sleeps for a thirty-second of the time waited.
template <typename Ready>
bool poll_until(Seconds limit, Ready ready, Seconds spin = std::chrono::milliseconds(3)) {
  const auto start = Clock::now();
  while (!ready()) {
    const auto waited = Clock::now() - start;
    if (waited > limit) return false;
    if (waited > spin) {
      const NoCancel no_cancel;
      std::this_thread::sleep_for(waited / 32);
    }
  }
  return true;
}

}  // namespace cudatrace
