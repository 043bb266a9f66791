// How this process was run, for the commands that a finding suggests.
#pragma once

#include <string>

#include "explain/rerun.h"
#include "report/records.h"

namespace cudatrace::evidence {

// The process's command, quoted. Empty where the user will have typed another, as for a rank, a worker or a
// notebook, and where it is long or may hold a secret: findings get pasted into chats and issues.
std::string command_to_repeat(const report::ProcessRecord& process);

// `snapshot` is the folder that the fault will be saved in, or empty.
explain::Rerun describe_rerun(const report::ProcessRecord& process, const std::string& snapshot);

}  // namespace cudatrace::evidence
