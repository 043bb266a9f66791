// The opt-in trace of every call.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/options.h"
#include "report/clock.h"
#include "report/finding.h"

namespace cudatrace::trace {

struct TimedCall {
  std::string_view name;
  std::vector<Detail> arguments;  // each parameter's name and decoded value
  std::string kernel;             // demangled, for a launch
  std::uint64_t launch = 0;       // its number, for a launch
  int code = 0;
  std::string error;           // empty on success
  std::uint64_t start_ns = 0;  // by now_ns()
  std::uint64_t duration_ns = 0;
};

inline bool enabled() { return options().trace; }
// Whether the filter lets calls of this name through.
bool wanted(std::string_view name);
// Records a call that the calling thread made, after report::begin().
void record(const TimedCall& call);
// For report::end(): writes the table of counts and times.
void write_totals();

}  // namespace cudatrace::trace
