// How a job's processes ended, where that was not by a normal exit.
#pragma once

#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// A report has the last moments of this many processes.
constexpr std::size_t kEndingsShown = 3;

// Those whose log has no summary, in the order of their last CUDA call.
std::vector<const Process*> cut_short(const Job& job);

// The last calls and the launches in flight, from the flight recorder. Empty if there is none.
std::string describe_last_moments(const Process& process);

// "exited with status 1", "was killed by signal 11 (Segmentation fault)".
std::string describe_exit(const report::RunRecord& run);

}  // namespace cudatrace::tools
