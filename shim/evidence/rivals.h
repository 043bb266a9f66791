// Work on other streams that was given a candidate's memory, with nothing to order the two.
#pragma once

#include <span>

#include "attribution/running.h"
#include "explain/evidence.h"

namespace cudatrace::evidence {

// `record` is that of `work`, with its arguments. `running` is the work that may have faulted.
std::vector<explain::Rival> find_rivals(const attribution::Running& work, const explain::Work& record,
                                        std::span<const attribution::Running> running,
                                        std::span<const state::StreamView> streams);

}  // namespace cudatrace::evidence
