// The opt-in trace of every call.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/options.h"
#include "report/clock.h"
#include "report/records.h"

namespace cudatrace::trace {

inline bool enabled() { return options().trace; }
// Whether the filter lets calls of this name through.
bool wanted(std::string_view name);
// Records a call that the calling thread made, after report::begin(). It began at `start_ns`, by now_ns().
void record(report::CallRecord call, std::uint64_t start_ns);
// For report::end(): writes the table of counts and times.
void write_totals();

}  // namespace cudatrace::trace
