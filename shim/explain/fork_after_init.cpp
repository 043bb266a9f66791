// A child cannot use the CUDA that its parent initialised.
#include <cuda.h>
#include <fmt/core.h>
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> fork_after_init(const Failure& failure) {
  if (failure.code != CUDA_ERROR_NOT_INITIALIZED || failure.forked_from == 0) return std::nullopt;
  const Site& start = failure.initialised;
  return Cause{
      .id = FindingId::fork_after_init,
      .summary = fmt::format(
          "this process cannot use CUDA, because its parent {} initialised CUDA at {} before the fork",
          failure.forked_from, start.place),
      .fix = fmt::format(
          "Start workers with spawn or exec instead of fork, or move the call at {} to after the fork.",
          start.place),
      .related = {{"noticed by", failure.site.stack, failure.described + ", in the child"}},
      .origin = Related{"initialised", start.stack},
      .scope = "fork"};
}

}  // namespace cudatrace::explain
