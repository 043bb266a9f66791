// Process-wide state for code that runs before main, after it, and in forked children.
#pragma once

#include <atomic>

namespace cudatrace {

// Makes every PerProcess and PerThread value start afresh. The fork handler calls it in the child.
void abandon_process_state();

// Something more for abandon_process_state to run. It must live for ever.
struct AbandonStep {
  void (*run)() = nullptr;
  AbandonStep* next = nullptr;
};
void add_abandon_step(AbandonStep& step);

class PerProcessBase {
 protected:
  // Stores `fresh` unless another thread was first; returns the stored value.
  void* adopt(void* fresh);

  std::atomic<void*> value_ = nullptr;

 private:
  friend void abandon_process_state();
  PerProcessBase* next_ = nullptr;
  void* abandoned_ = nullptr;  // keeps the parent's value reachable for leak checkers
  bool listed_ = false;
};

// A T that is made on first use and never destroyed. A forked child gets a new one, because the
// inherited one may be locked, or half changed, by a thread that does not exist there.
// Declare it `constinit`. T's constructor must have no side effects: a race may run it twice.
template <typename T>
class PerProcess : PerProcessBase {
 public:
  T& operator*() {
    void* value = value_.load(std::memory_order_acquire);
    return *static_cast<T*>(value != nullptr ? value : create());
  }
  T* operator->() { return &**this; }

 private:
  [[gnu::noinline]] void* create() {
    T* fresh = new T();
    void* stored = adopt(fresh);
    if (stored != fresh) delete fresh;
    return stored;
  }
};

}  // namespace cudatrace
