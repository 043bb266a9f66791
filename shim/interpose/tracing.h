// Gives the trace its record of a call.
#pragma once

#include "interpose/call.h"

namespace cudatrace::interpose {

void begin_trace(Call& call);
// The launch inside the traced call.
void trace_launch(const Call& call, const state::Work& work);
void write_trace(const Call& call, std::uint64_t end_ns);

}  // namespace cudatrace::interpose
