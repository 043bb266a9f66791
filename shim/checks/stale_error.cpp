#include "checks/stale_error.h"

#include <map>

#include <fmt/core.h>

#include "report/report.h"
#include "state/modules.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

struct Pending {
  RuntimeError error;
  std::uint64_t works = 0;
  std::uint64_t waits = 0;
};

struct LastErrors {
  std::map<std::string, Pending> by_runtime;
};

}  // namespace

void remember_last_error(RuntimeError error) {
  const state::Thread& thread = state::Thread::current();
  Pending& pending = PerThread<LastErrors>::get().by_runtime[error.runtime];
  pending = {std::move(error), thread.works, thread.waits};
}

void check_last_error(const std::string& runtime, const std::string& call, int code, bool clears) {
  auto& by_runtime = PerThread<LastErrors>::get().by_runtime;
  const auto found = by_runtime.find(runtime);
  if (found == by_runtime.end() || found->second.error.code != code) return;
  const Pending pending = found->second;
  if (clears) by_runtime.erase(found);

  // Straight after the failure, the program is checking or clearing that very error. A launch is often
  // checked only after a wait for it.
  const state::Thread& thread = state::Thread::current();
  if (thread.works == pending.works && (thread.waits == pending.waits || pending.error.of_launch)) return;

  const RuntimeError& error = pending.error;
  const StackId here = stack::capture();
  const std::string place = stack::place(error.stack);
  const bool after_kernel = thread.works != pending.works && thread.last_kernel != nullptr;
  Finding finding{
      .id = FindingId::stale_error,
      .summary = fmt::format(
          "{} at {} returned {} (error {}), which {} left behind at {}; {} is not at fault", call,
          stack::place(here), error.error, code, error.call, place,
          after_kernel ? "the kernel " + stack::short_name(thread.last_kernel->name) : "the work in between"),
      .fix = fmt::format(
          "Handle the failure at {} or, if it is harmless, clear it there with cudaGetLastError().", place),
      .module = error.caller,
      .stack = error.stack,
      .stack_label = "left at",
      .related = {{"noticed by", here, call}},
  };
  finding.details.push_back({"runtime", runtime + ", the only copy of cudart that can clear this error"});
  if (error.finding != FindingNumber::none) finding.supersedes = {error.finding};
  report::publish(finding);
}

}  // namespace cudatrace::checks
