// CUDA cannot start, or the driver refused device code.
#include <cuda.h>
#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> machine_verdict(const Failure& failure) {
  if (!failure.verdict) return std::nullopt;
  const Verdict& verdict = *failure.verdict;
  Cause cause{.id = verdict.id, .summary = verdict.summary, .fix = verdict.fix, .rows = verdict.details};
  if (verdict.id != FindingId::driver_unavailable) {
    // Images that are made at run time differ, though one file loads them all.
    if (verdict.module != failure.caller || !failure.has(driver::Trait::loads_code))
      cause.scope = verdict.module;
    return cause;
  }
  // Every library with a cudart of its own meets the same obstacle.
  if (failure.code != CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER) cause.scope = "start";
  // Hiding every GPU is how people ask for a run on the CPU.
  const std::string visible(trim(failure.visible_devices.value_or("all")));
  if (failure.code == CUDA_ERROR_NO_DEVICE && (visible.empty() || visible == "-1"))
    cause.severity = Severity::warning;
  return cause;
}

}  // namespace cudatrace::explain
