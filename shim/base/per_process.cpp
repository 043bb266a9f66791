#include "base/per_process.h"

namespace cudatrace {
namespace {
constinit std::atomic<PerProcessBase*> all_values = nullptr;
constinit std::atomic<AbandonStep*> all_steps = nullptr;
}  // namespace

void add_abandon_step(AbandonStep& step) {
  step.next = all_steps.load();
  while (!all_steps.compare_exchange_weak(step.next, &step)) {
  }
}

void* PerProcessBase::adopt(void* fresh) {
  void* stored = nullptr;
  if (!value_.compare_exchange_strong(stored, fresh)) return stored;
  if (!listed_) {
    listed_ = true;
    next_ = all_values.load();
    while (!all_values.compare_exchange_weak(next_, this)) {
    }
  }
  return fresh;
}

void abandon_process_state() {
  for (PerProcessBase* each = all_values.load(); each != nullptr; each = each->next_) {
    if (void* value = each->value_.exchange(nullptr)) each->abandoned_ = value;
  }
  for (const AbandonStep* step = all_steps.load(); step != nullptr; step = step->next) step->run();
}

}  // namespace cudatrace
