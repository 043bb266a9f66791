// Kernels that have finished, but may have faulted as they did. Such a fault halts one multiprocessor,
// and whatever lands there next looks like the culprit.
#pragma once

#include "checks/running.h"

namespace cudatrace::checks {

// Those that only marker kernels have followed, none of them with a proof.
std::vector<Running> find_unproven(std::span<const state::StreamView> streams);

// Adds to the running suspects the finished ones that this fault calls for.
void add_finished_suspects(int fault, std::span<const state::StreamView> streams,
                           std::vector<Running>& suspects);

}  // namespace cudatrace::checks
