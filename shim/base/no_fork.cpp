#include "base/no_fork.h"

#include <atomic>

#include <pthread.h>
#include <unistd.h>

#include "base/guard.h"

namespace cudatrace {
namespace {

// Neither side waits for the other longer than a second: it may be stopped, or be this very thread.
constexpr int kMostPauses = 10'000;
constexpr int kPauseMicroseconds = 100;

constinit std::atomic<int> walkers = 0;
constinit std::atomic<int> forks = 0;
constinit std::atomic<bool> handlers_set = false;
CT_THREAD_LOCAL bool forking = false;
CT_THREAD_LOCAL int depth = 0;

void pause_briefly() {
  const NoCancel no_cancel;
  usleep(kPauseMicroseconds);
}

void before_fork() {
  const Guard keeps_errno;
  forking = true;
  ++forks;
  for (int pauses = 0; walkers != 0 && pauses < kMostPauses; ++pauses) pause_briefly();
}

void after_fork_in_parent() {
  forking = false;
  --forks;
}

void after_fork_in_child() {
  forking = false;
  forks = 0;
  walkers = depth != 0 ? 1 : 0;
}

}  // namespace

NoFork::NoFork() {
  if (depth++ != 0) return;
  if (!handlers_set.load() && !handlers_set.exchange(true)) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  }
  ++walkers;
  for (int pauses = 0; forks != 0 && !forking && pauses < kMostPauses; ++pauses) {
    --walkers;
    pause_briefly();
    ++walkers;
  }
}

NoFork::~NoFork() {
  if (--depth == 0) --walkers;
}

}  // namespace cudatrace
