// A write to memory that is mapped only for reading.
#include <fmt/core.h>
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {

std::optional<Cause> read_only(const Fault& fault, const Candidate& candidate) {
  if (fault.readings.pages.empty() || !fault.readings.pages.front().read_only) return std::nullopt;
  const Block& block = fault.address.block;
  Cause cause = because(
      fault, candidate.work, Degree::seen,
      fmt::format("{} may only be read", fault.address.in_block() ? describe(block) : "that memory"),
      fmt::format("Map or register that memory for writing too, or give the work at {} another destination.",
                  candidate.work.site().place));
  if (block.made) cause.related = {{"allocated", block.made.stack}};
  return cause;
}

}  // namespace cudatrace::explain
