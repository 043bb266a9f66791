#include "base/own_thread.h"

#include <csignal>

namespace cudatrace {

// A thread inherits its maker's mask. If it set its own, a signal could come first.
std::optional<pthread_t> start_own_thread(void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return started ? std::optional(thread) : std::nullopt;
}

}  // namespace cudatrace
