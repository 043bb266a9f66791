// Work that was given another GPU's memory, without peer access.
#include <fmt/core.h>
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {

std::optional<Cause> other_gpu(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  const std::optional<Touched> touched = touched_by(fault.readings);
  for (const Pointer& each : work.pointers) {
    const Block& block = each.where.block;
    if (each.reachable || !(touched ? touched->meets(block) : lacks_address(fault))) continue;
    Cause cause = because(
        fault, work, touched ? Degree::seen : Degree::inferred,
        fmt::format("it ran on GPU {} but {} is on GPU {}", work.device, name_of(work, each), block.device),
        fmt::format("Make GPU {} the current device before {}, or enable peer access.", block.device,
                    work.site().place));
    cause.related = {{"allocated", block.made.stack}};
    return cause;
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
