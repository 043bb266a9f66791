// A launch, or a larger stack, that needs more local memory than the GPU has left.
#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/rules.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// The driver provides for every thread that the GPU can hold at once, however few are launched.
std::optional<std::string> describe_need(std::uint64_t bytes, std::uint64_t threads,
                                         const Shortage& shortage) {
  if (shortage.total == 0 || bytes * threads <= shortage.free) return std::nullopt;
  return fmt::format(
      "{} bytes of local memory for each of the {} threads that the GPU can hold come to {}, but {} of {} "
      "are free",
      format_count(bytes), format_count(threads), format_bytes(bytes * threads), format_bytes(shortage.free),
      format_bytes(shortage.total));
}

std::optional<Cause> of_launch(const Failure& failure, const Shortage& shortage) {
  const LaunchLimits& limits = failure.limits;
  if (limits.stack_bytes == 0 || limits.kernel_local_bytes <= limits.stack_bytes) return std::nullopt;
  const std::uint64_t threads = std::uint64_t{limits.multiprocessors} * limits.resident_threads;
  const auto need = describe_need(limits.kernel_local_bytes, threads, shortage);
  if (!need) return std::nullopt;
  const std::string kernel = failure.kernel.empty() ? "the kernel" : stack::short_name(failure.kernel);
  const std::uint64_t bytes = limits.kernel_local_bytes * threads;
  // A modest frame on a full GPU is a matter of what else is there.
  const bool modest = bytes < shortage.total / 10;
  return Cause{
      .summary = fmt::format("{} did not run: {}", kernel, *need),
      .fix = modest ? fmt::format("Leave {} free for the launch at {}, or shrink the local arrays of {}.",
                                  format_bytes(bytes), failure.site.place, kernel)
                    : fmt::format("Shrink the local arrays of {}, or move them to a buffer that is "
                                  "sized for the threads that you launch ({}).",
                                  kernel, failure.site.place)};
}

std::optional<Cause> of_stack(const Failure& failure, const Shortage& shortage) {
  if (failure.requests.empty()) return std::nullopt;
  std::optional<Cause> none;
  const Rules rules(failure, failure.requests.front(), none);
  const Value threads = rules["multiprocessors"] * rules["threads"];
  if (!rules["limit"].is(CU_LIMIT_STACK_SIZE) || !threads.known) return std::nullopt;
  const auto need = describe_need(rules["value"].number, threads.number, shortage);
  if (!need) return std::nullopt;
  return Cause{.summary = fmt::format("{} could not enlarge the stack: {}", failure.described, *need),
               .fix = fmt::format("Ask for a stack of at most {} bytes at {}.",
                                  format_count(shortage.free / threads.number), failure.site.place)};
}

}  // namespace

std::optional<Cause> local_memory(const Failure& failure) {
  if (!failure.shortage) return std::nullopt;
  std::optional<Cause> cause = (failure.launch ? of_launch : of_stack)(failure, *failure.shortage);
  if (!cause) return std::nullopt;
  cause->id = FindingId::out_of_memory;
  cause->kind = "local memory";
  return cause;
}

}  // namespace cudatrace::explain
