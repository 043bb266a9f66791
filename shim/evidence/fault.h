// Gathers the evidence of a fault.
#pragma once

#include "explain/evidence.h"
#include "state/context.h"

namespace cudatrace::evidence {

struct GatheredFault {
  explain::Fault fault;
  std::vector<state::Work> records;  // behind each candidate; only if there may be a snapshot
};

// The candidates, with what the state knows of them. `contexts` are those that the fault has ended.
// With `only_if_new`, gives nothing, and asks the driver nothing, unless some work may have caused it.
std::optional<GatheredFault> gather_fault(int code,
                                          const std::vector<std::shared_ptr<state::Context>>& contexts,
                                          bool only_if_new);

}  // namespace cudatrace::evidence
