// An access beyond the shared memory that a block was given.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {

std::optional<Cause> shared_memory(const Fault& fault, const Candidate& candidate) {
  const WarpError* warp = warp_error(fault, WarpTrouble::out_of_range);
  if (warp == nullptr || warp->space != MemorySpace::shared) return std::nullopt;
  const Work& work = candidate.work;
  const KernelFacts& facts = work.code.facts;
  const std::uint64_t dynamic = work.shape.shared_bytes;
  const std::int64_t offset = static_cast<std::int32_t>(warp->address - fault.reserved_shared_bytes);
  const std::string deed =
      fmt::format("{} accessed byte {} of shared memory", name_of(work), format_integer(offset));

  if (dynamic == 0 && facts.uses_dynamic_shared.value_or(facts.static_shared_bytes == 0U)) {
    return Cause{.summary = deed + ", but its launch gave it no dynamic shared memory",
                 .fix = fmt::format(
                     "Give the size of the extern __shared__ array, in bytes, to the launch at {}: it is "
                     "the third value in <<<…>>>.",
                     work.site().place)};
  }
  if (dynamic != 0) {
    const std::uint64_t fixed = facts.static_shared_bytes.value_or(0);
    return Cause{
        .summary = fmt::format("{}, but its launch gave it {} of dynamic shared memory{}", deed,
                               counted(dynamic, "byte"),
                               fixed != 0 ? fmt::format(" beside {} static", format_count(fixed)) : ""),
        .fix = fmt::format(
            "Give the launch at {} more, counted in bytes and not elements, or correct the index ({}).",
            work.site().place, place_to_look(candidate))};
  }
  return Cause{.summary = facts.static_shared_bytes
                              ? fmt::format("{}, but it has only {}", deed,
                                            counted(*facts.static_shared_bytes, "byte"))
                              : deed + ", beyond what it has; its launch gave it no dynamic shared memory",
               .fix = fmt::format("Keep the index into the __shared__ array ({}) within its size.",
                                  place_to_look(candidate))};
}

}  // namespace cudatrace::explain
