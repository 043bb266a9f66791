// The guard's hooks. Each takes the place of a call's plain hook, so that without the guard no call pays for
// it.
#pragma once

#include "interpose/hook.h"

namespace cudatrace::interpose {

// The hook for calls that have `plain` without the guard. A step that the guard's row lacks is the plain one.
const Hook& with_guard(const Entry& entry, const Hook& plain);

// For the guard's steps, which decide if and when the plain ones run.
void plain_before(Call& call);
void plain_after(Call& call);
// The guard's spare memory must never be why a call fails.
void retry_if_short(Call& call);

// Each is one file.
std::span<const Hook> guard_memory_hooks();
std::span<const Hook> guard_query_hooks();
std::span<const Hook> guard_work_hooks();

}  // namespace cudatrace::interpose
