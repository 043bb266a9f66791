// fork-after-init: a child cannot use the CUDA that its parent initialised.
#include <fmt/core.h>
#include <unistd.h>

#include "checks/failure.h"
#include "state/startup.h"

namespace cudatrace::checks {

std::optional<Finding> check_fork_after_init(const Failure& failure) {
  const state::Startup* startup = state::startup();
  if (failure.code != CUDA_ERROR_NOT_INITIALIZED || startup == nullptr || startup->pid == getpid()) {
    return std::nullopt;
  }
  // A child that ends runs the clean-up that it inherited, and any child may ask whether a pointer is CUDA's.
  if (state::exiting || failure.named("PointerGetAttribute")) return routine_note(failure);
  const std::string place = stack::place(startup->stack);
  Finding finding = failure.finding(
      FindingId::fork_after_init,
      fmt::format(
          "this process cannot use CUDA, because its parent {} initialised CUDA at {} before the fork",
          startup->pid, place),
      fmt::format(
          "Start workers with spawn or exec instead of fork, or move the call at {} to after the fork.",
          place));
  finding.stack = startup->stack;
  finding.stack_label = "initialised";
  finding.related.push_back({"noticed by", failure.stack, failure.describe_call() + ", in the child"});
  finding.repeat_key = "fork";
  return finding;
}

}  // namespace cudatrace::checks
