// An access through a null pointer: an argument, or what an exhausted device heap gave.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// No mapping lies this low, and a 32-bit offset reaches no further.
constexpr std::uint64_t kNullReach = 1ULL << 32;

}  // namespace

std::optional<Cause> null_pointer(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  if (!touched || touched->address >= kNullReach || fault.address.kind == Placement::Kind::host)
    return std::nullopt;
  const Work& work = candidate.work;
  const std::string& place = work.site().place;
  std::vector<std::string> nulls;
  for (const Pointer& each : work.pointers) {
    if (each.where.kind == Placement::Kind::null) nulls.push_back(name_of(work, each));
  }
  if (!nulls.empty()) {
    return because(
        fault, work, Degree::inferred, join(nulls, " or ") + " is null",
        fmt::format("Allocate that memory before {}, and check that the allocation succeeds.", place));
  }
  if (work.code.facts.calls_malloc == true) {
    return because(
        fault, work, Degree::inferred,
        "the device heap ran out, so that malloc or new gave it a null pointer",
        fmt::format("Raise cudaLimitMallocHeapSize with cudaDeviceSetLimit before the first launch, and have "
                    "the kernel launched at {} free what it allocates and check for null.",
                    place));
  }
  if (touched->address != 0) return std::nullopt;
  return because(
      fault, work, Degree::seen, "it went through a null pointer",
      fmt::format("Look for a pointer that is not set in the arguments at {}, in a struct, or in the memory "
                  "that they lead to.",
                  place));
}

}  // namespace cudatrace::explain
