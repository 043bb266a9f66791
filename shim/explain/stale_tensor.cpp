// A graph that reads a tensor which the program let go of after the capture, and whose memory another has.
#include <fmt/core.h>
#include <algorithm>
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {

std::optional<Cause> stale_tensor(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  const auto stale = std::ranges::find_if(work.pointers, [](const Pointer& each) {
    return each.where.kind == Placement::Kind::reallocated && each.where.block.tensor;
  });
  if (stale == work.pointers.end()) return std::nullopt;
  // Only live tensors are read, so a bad value that is found has another origin.
  for (FaultExplainer* other : {torch_index, asserted_index, bad_index}) {
    const std::optional<Cause> cause = other(fault, candidate);
    if (cause && cause->degree != Degree::unknown) return std::nullopt;
  }
  const Block& block = stale->where.block;
  Cause cause = because(
      fault, work, Degree::inferred,
      fmt::format("the graph still uses {}, whose memory has gone to another tensor", describe(block)),
      fmt::format(
          "Keep the tensor made at {} for as long as the graph is replayed, and give it new values with "
          "copy_() rather than by assignment.",
          block.made.place));
  cause.related = {{"freed at", block.freed.stack}, {"allocated", block.made.stack}};
  return cause;
}

}  // namespace cudatrace::explain
