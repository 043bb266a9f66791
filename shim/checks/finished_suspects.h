// Kernels that have finished, but may have faulted as they did. Such a fault halts one multiprocessor,
// and whatever lands there next looks like the culprit.
#pragma once

#include "checks/running.h"

namespace cudatrace::checks {

// Those that only marker kernels have followed, none of them with a proof.
std::vector<Running> find_unproven(std::span<const state::StreamView> streams);

// Programmatic dependent launches that may have run beside some of `running`, on another stream. Newest
// first. While that work is stuck on the halted multiprocessor, even a stream write can get past their fault.
std::vector<Running> find_finished_beside(std::span<const Running> running,
                                          std::span<const state::StreamView> streams);

// Adds to the running suspects the finished ones that this fault calls for.
void add_finished_suspects(int fault, std::span<const state::StreamView> streams,
                           std::vector<Running>& suspects);

}  // namespace cudatrace::checks
