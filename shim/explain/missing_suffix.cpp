// CUTLASS stops a kernel on purpose if it was built for sm_90 where it needs sm_90a.
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {

std::optional<Cause> missing_suffix(const Fault& fault, const Candidate& candidate) {
  const std::optional<Verdict>& verdict = candidate.missing_suffix;
  if (!verdict) return std::nullopt;
  return because(fault, candidate.work, Degree::inferred, verdict->summary, verdict->fix);
}

}  // namespace cudatrace::explain
