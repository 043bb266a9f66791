#include "base/per_process.h"

namespace cudatrace {
namespace {
constinit std::atomic<PerProcessBase*> all_values = nullptr;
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
}

}  // namespace cudatrace
