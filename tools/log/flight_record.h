// Reads what a process's flight recorder left behind.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "log/input.h"
#include "log/job.h"
#include "log/log_files.h"

namespace cudatrace::tools {

struct RecordedCall {
  std::uint64_t time_ns = 0;  // on the wall clock
  int thread = 0;
  std::string name;
  std::optional<int> code;  // empty if the call never returned
};

struct RecordedWork {
  std::uint64_t launch = 0;  // 0 for a copy or a memset
  std::string name;
  int device = 0;
  std::uint64_t stream = 0;
  std::string place;
};

// What a process's log did not take.
struct Spill {
  std::string process;
  std::vector<std::string> lines;
  report::LostRecord lost;
};

// Nothing if it is no flight file. Otherwise its process, or an empty string if the file does not say.
std::optional<std::string> flight_owner(Input& input);
// Fills Process::flight_path, from beside each log or from among `found`.
void find_flight_files(Job& job, const std::vector<FoundFile>& found);
Spill read_spill(const std::string& path);

// Both are oldest first, and empty if the file is missing or is not a flight recorder's.
std::vector<RecordedCall> last_calls(const Process& process);
std::vector<RecordedWork> unfinished_work(const Process& process);

}  // namespace cudatrace::tools
