// A job's findings, grouped across processes, with the likeliest cause first.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

struct Group {
  const Process* process = nullptr;  // where it happened first
  const Occurrence* first = nullptr;
  std::vector<const Process*> processes;
  std::uint64_t count = 0;
  bool survived = false;  // the job went on after it, to an error that says more

  const Finding& finding() const { return first->record.finding; }
};

// Errors by time, and then warnings by time. Hangs, which are mostly waits for a rank that failed, follow
// the other errors; so does a failed call that a process survived.
std::vector<Group> group_findings(const Job& job);

// The ranks that were in the same state when some of them hung.
struct RankState {
  std::string state;
  std::set<int> ranks;
};

// The rarest state first. Empty unless a hang stands in a job with several ranks.
std::vector<RankState> rank_states(const Job& job);

}  // namespace cudatrace::tools
