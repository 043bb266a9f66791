// The re-entry guard: marks the time in which a thread runs cudatrace's own code.
#pragma once

#include <cerrno>

#include <pthread.h>

// Thread-local state that costs one load and never allocates, which a preloaded library may ask for.
#define CT_THREAD_LOCAL [[gnu::tls_model("initial-exec")]] constinit thread_local

namespace cudatrace {

// While a Guard lives, the hooks let this thread's calls through unseen. It also keeps errno.
class Guard {
 public:
  Guard() : saved_errno_(errno), was_held_(held_) { held_ = true; }
  ~Guard() {
    held_ = was_held_;
    errno = saved_errno_;
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  static bool held() { return held_; }

 private:
  CT_THREAD_LOCAL static inline bool held_ = false;
  int saved_errno_;
  bool was_held_;
};

// Postpones thread cancellation. Hold one around anything that reads, writes, opens or sleeps: a
// cancellation there would unwind through a lock or a noexcept frame.
class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_); }
  ~NoCancel() { pthread_setcancelstate(saved_, nullptr); }
  NoCancel(const NoCancel&) = delete;
  NoCancel& operator=(const NoCancel&) = delete;

 private:
  int saved_ = 0;
};

}  // namespace cudatrace
