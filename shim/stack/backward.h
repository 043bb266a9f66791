// Finds the Python thread for which one of PyTorch's autograd threads works.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <pthread.h>

#include "stack/depot.h"
#include "stack/python_frames.h"
#include "stack/stack.h"

namespace cudatrace::stack {

constinit inline std::atomic<CallCounter> call_counter = nullptr;
// Counts the threads that have captured a stack.
constinit inline std::atomic<std::uint32_t> threads_seen = 0;

// For one thread at a time. Zeroed memory is a fresh one.
class BackwardWaiter {
 public:
  // The frames of the thread that is in backward(); none unless there is exactly one.
  depot::Id frames(PythonFrames& python);

 private:
  // A search takes many system calls. Its result stands until a Python thread makes a CUDA call, which
  // backward() does on entry, or until it is too old to rule out a thread that has made none.
  struct Watched {
    pthread_t thread;
    std::uint64_t calls;
  };

  void search(PythonFrames& python, std::int64_t now);

  pthread_t searcher_;
  depot::Id frames_;
  std::uint32_t threads_seen_;
  std::int64_t expiry_;
  std::int64_t period_end_;
  int searches_in_period_;
  bool waiter_is_watched_;  // it is then the first
  std::size_t watched_count_;
  std::array<Watched, 64> watched_;
};

}  // namespace cudatrace::stack
