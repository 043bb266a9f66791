// Kernels that have finished, but may have faulted as they did. Such a fault halts one multiprocessor,
// and whatever lands there next looks like the culprit.
#pragma once

#include <map>

#include "attribution/running.h"

namespace cudatrace::attribution {

// Those that only marker kernels have followed, none of them with a proof.
std::vector<Running> find_unproven(std::span<const state::StreamView> streams);

// The finished kernels that a fault makes suspects of, beside the running work.
struct Finished {
  std::vector<Running> unproven;
  std::vector<Running> past_fence;  // a count or a marker that waits for all its stores has followed each
};
Finished find_finished(int fault, std::span<const state::StreamView> streams,
                       std::span<const Running> running);

// How often each kernel shows as finished.
std::map<const state::Kernel*, std::uint64_t> count_finished(std::span<const state::StreamView> streams);

}  // namespace cudatrace::attribution
