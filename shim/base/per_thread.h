// State of one thread, for code that also runs inside other thread-local destructors.
#pragma once

#include <utility>

#include <pthread.h>

#include "base/guard.h"
#include "base/per_process.h"

namespace cudatrace {

// A T that is made on a thread's first use and destroyed when the thread ends. A use after that makes
// another. Unlike a thread_local object, the main thread's outlives exit handlers.
template <typename T>
class PerThread {
 public:
  static T& get() { return value_ != nullptr ? *value_ : create(); }
  static T* peek() { return value_; }

 private:
  // For a forked child: forgets the inherited value without running its destructor.
  static void abandon() {
    if (value_ == nullptr) return;
    abandoned_ = std::exchange(value_, nullptr);
    pthread_setspecific(key_, nullptr);
  }

  [[gnu::noinline]] static T& create() {
    const Guard guard;
    pthread_once(&once_, [] {
      pthread_key_create(&key_, destroy);
      add_abandon_step(abandon_step_);
    });
    value_ = new T();
    pthread_setspecific(key_, value_);
    return *value_;
  }

  static void destroy(void* value) {
    const Guard guard;
    value_ = nullptr;
    delete static_cast<T*>(value);
  }

  CT_THREAD_LOCAL static inline T* value_ = nullptr;
  static constinit inline T* volatile abandoned_ = nullptr;  // reachable, for leak checkers
  static constinit inline pthread_once_t once_ = PTHREAD_ONCE_INIT;
  static constinit inline pthread_key_t key_ = 0;
  static constinit inline AbandonStep abandon_step_{abandon};
};

}  // namespace cudatrace
