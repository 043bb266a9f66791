// A thread's stack overflowed, or an index left a local array.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// The stack grows down from here, and no thread can have more than half a MiB.
constexpr std::uint64_t kStackTop = 16 << 20;
constexpr std::uint64_t kLargestStack = 512 << 10;

}  // namespace

std::optional<Cause> device_stack(const Fault& fault, const Candidate& candidate) {
  const WarpError* warp = warp_error(fault, WarpTrouble::out_of_range);
  const bool local = warp != nullptr && warp->space == MemorySpace::local;
  const bool said =
      fault.code == CUDA_ERROR_HARDWARE_STACK_ERROR || warp_error(fault, WarpTrouble::stack) != nullptr;
  if (!local && !said) return std::nullopt;

  const Work& work = candidate.work;
  const std::optional<bool>& recurses = work.code.facts.unbounded_stack;
  const bool below_stack = local && kStackTop - warp->address < kLargestStack;
  if (said || (below_stack && recurses.value_or(true))) {
    return because(
        fault, work, Degree::inferred,
        recurses == true ? "its recursion overflowed the thread's stack" : "it overflowed the thread's stack",
        fmt::format("Raise the stack with cudaDeviceSetLimit(cudaLimitStackSize, bytes) before the launch at "
                    "{}, or recurse less deeply.",
                    work.site().place));
  }
  const std::uint64_t bytes = work.code.facts.local_bytes.value_or(0);
  return because(
      fault, work, Degree::seen,
      fmt::format("it went outside the thread's {}local memory",
                  bytes != 0 ? counted(bytes, "byte") + " of " : ""),
      fmt::format("Keep the index into the local array ({}) within its size.", place_to_look(candidate)));
}

}  // namespace cudatrace::explain
