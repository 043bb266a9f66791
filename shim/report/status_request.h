// How `cudatrace status` asks a process for its state. The command creates an empty file; the
// process's watchdog looks for it on every round and fills it. That takes no signal from the program
// and no descriptor that it could close.
#pragma once

#include <string>

namespace cudatrace {

constexpr const char* kWatchdogName = "cudatrace";

// `pid` is as the process itself knows it. The answer is one line of JSON.
inline std::string status_request_path(int pid) { return "/tmp/cudatrace-status-" + std::to_string(pid); }

}  // namespace cudatrace
