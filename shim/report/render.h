// Findings and calls as text and as JSON. Nothing here writes to a log.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/finding.h"
#include "report/records.h"

namespace cudatrace::report {

// Looks up a finding's stacks. A note, and with `briefly` any finding, gets symbols only and few frames:
// healthy programs have many notes.
FindingRecord resolve(const Finding& finding, bool briefly = false);
// Marks the user's own frame, and reads its line.
LoggedStack with_source(std::vector<Frame> frames);

struct TextStyle {
  std::string prefix;  // what stands before the severity: "cudatrace[4182] "
  std::string origin;  // the rank and thread, where they are worth a row
  bool colour = false;
};
std::string to_text(const FindingRecord& record, const TextStyle& style);

// "cudaMalloc(size=1 GiB) = cudaErrorMemoryAllocation (2)", without a newline.
std::string to_text(const CallRecord& call);
// A table of counts and times, the costliest call first.
std::string to_text(std::vector<CallTotal> totals);

// "850 ns", "1.2 ms", "61 s".
std::string format_duration(std::uint64_t nanoseconds);
// One line of valid UTF-8 that cannot steer a terminal: other bytes are written as \xNN.
std::string printable(std::string_view text);

}  // namespace cudatrace::report
