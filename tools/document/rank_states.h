// Where each rank of a job was when some of them hung.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "log/job.h"

namespace cudatrace::tools {

// The ranks that were in the same state when some of them hung.
struct RankState {
  std::string state;
  std::set<int> ranks;
};

// The rarest state first. Empty unless a hang stands in a job with several ranks.
std::vector<RankState> rank_states(const Job& job);

}  // namespace cudatrace::tools
