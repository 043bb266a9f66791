// The handles that calls make, end and are given.
#pragma once

#include "explain/earlier_calls.h"
#include "interpose/call.h"
#include "state/objects.h"

namespace cudatrace::interpose {

// Adds those among the call's arguments that are not listed yet, and then the current context.
void read_handles(const Call& call, std::vector<explain::Handle>& handles);
// For a call that has crashed: the first of its handles that cannot be good, with no place looked up. It
// reads only the call's entry and arguments, allocates nothing and waits for no lock for long.
std::optional<explain::Handle> find_dead_handle(const Call& call);

// The stack of a call on an event, or none where it would cost too much.
StackId stack_of_event_call(const Call& call);
// `handle` is the 64 bytes that this process has just exported memory or an event as.
void add_export(const void* handle);

// The hooks of a call that ends the object which is its first argument.
void before_ending(Call& call);
void after_ending(Call& call);

}  // namespace cudatrace::interpose
