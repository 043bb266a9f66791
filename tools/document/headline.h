// The one line that says how a job went.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "document/rank_states.h"
#include "document/verdict.h"

namespace cudatrace::tools {

// Makes text from a log fit to stand in the line.
using Quote = std::function<std::string(std::string_view)>;

std::string headline(const Job& job, const Verdict& verdict, const std::vector<RankState>& states,
                     const Quote& quote);

// "the command exited with status 1", "rank 3 exited with status 1". Empty unless something is known to have
// failed.
std::string describe_failure(const Job& job);

}  // namespace cudatrace::tools
