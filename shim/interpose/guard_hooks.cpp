#include "interpose/guard_hooks.h"

#include <algorithm>

#include "base/options.h"
#include "instrument/guard.h"
#include "interpose/dispatch.h"

namespace cudatrace::interpose {
namespace {

struct GuardedHook : Hook {
  const Hook* plain = nullptr;
};

const Hook& plain_hook(const Call& call) { return *static_cast<const GuardedHook*>(call.hook)->plain; }

const Hook* row_for(Group group) {
  for (const auto list : {guard_memory_hooks, guard_query_hooks, guard_work_hooks}) {
    const std::span<const Hook> rows = list();
    if (const auto row = std::ranges::find(rows, group, &Hook::group); row != rows.end()) return &*row;
  }
  return nullptr;
}

}  // namespace

const Hook& with_guard(const Entry& entry, const Hook& plain) {
  const Hook* row = row_for(entry.group);
  // Another process may have the guard on, and share its blocks with this one.
  const bool imports = entry.group == Group::Import || entry.group == Group::FreeImported ||
                       entry.group == Group::AddressRange;
  if (row == nullptr || !(imports || options().guard.on)) return plain;
  const Hook* chosen = &plain;
  shielded([&] {
    auto* guarded = new GuardedHook{plain, &plain};
    guarded->before = row->before != nullptr ? row->before : plain_before;
    guarded->after = row->after != nullptr ? row->after : plain_after;
    guarded->flags = (plain.flags | row->flags) & ~Hook::kFollowing;
    chosen = guarded;
  });
  return *chosen;
}

void plain_before(Call& call) {
  const Hook& plain = plain_hook(call);
  if ((plain.flags & Hook::kFollowing) != 0 && options().attribution == Attribution::off) return;
  if (plain.before != nullptr) plain.before(call);
}

void plain_after(Call& call) {
  if (const Hook& plain = plain_hook(call); plain.after != nullptr) plain.after(call);
}

void retry_if_short(Call& call) {
  if (call.code() == CUDA_ERROR_OUT_OF_MEMORY && instrument::guard::give_back()) call.forward();
}

}  // namespace cudatrace::interpose
