// How this process was run, for the commands that a finding suggests.
#pragma once

#include <string>

#include "base/options.h"
#include "explain/rerun.h"
#include "report/records.h"

namespace cudatrace::evidence {

// The process's command, quoted. Empty where the user will have typed another, as for a rank, a worker or a
// notebook, and where it is long or may hold a secret: findings get pasted into chats and issues.
std::string command_to_repeat(const report::ProcessRecord& process);

// " --guard-side start --guard-rate 0.1".
std::string flags_to_repeat(const GuardOptions& guard);

// `snapshot` is the folder that the fault will be saved in, or empty.
explain::Rerun describe_rerun(const report::ProcessRecord& process, const std::string& snapshot);

}  // namespace cudatrace::evidence
