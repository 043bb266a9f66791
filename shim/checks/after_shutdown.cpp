// after-shutdown: the program calls CUDA while it exits, after CUDA has gone.
#include <algorithm>

#include <fmt/core.h>

#include "checks/failure.h"

namespace cudatrace::checks {
namespace {

// Frameworks make such calls knowingly, and a static cudart's own clean-up does too.
bool is_own_call(const Failure& failure) {
  if (failure.caller_has_runtime && (failure.named("Unload") || failure.named("PrimaryCtxRelease")))
    return false;
  const std::vector<Frame> frames = stack::resolve_symbols(failure.stack);
  const auto caller =
      std::ranges::find_if(frames, [](const Frame& each) { return each.owner != Owner::nvidia; });
  if (caller == frames.end() || caller->owner == Owner::system) return false;
  return stack::owner_of(caller->module) == Owner::user;
}

}  // namespace

std::optional<Finding> check_after_shutdown(const Failure& failure) {
  if (failure.code != CUDA_ERROR_DEINITIALIZED) return std::nullopt;
  if (!is_own_call(failure)) return routine_note(failure);
  const std::string place = stack::place(failure.stack);
  Finding finding = failure.finding(
      FindingId::after_shutdown,
      fmt::format("{} at {} was called during exit, after CUDA had shut down (error 4)",
                  failure.describe_call(), place),
      fmt::format("Release the object behind {} before main returns, or let its destructor accept error 4.",
                  place));
  finding.severity = Severity::warning;
  finding.repeat_key = "shutdown";
  return finding;
}

}  // namespace cudatrace::checks
