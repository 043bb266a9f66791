// Sends a failure to the check that can explain it.
#include <fmt/core.h>

#include "checks/capture.h"
#include "checks/env_after_init.h"
#include "checks/failure.h"
#include "checks/gpu_fault.h"
#include "checks/out_of_memory.h"
#include "checks/refused_load.h"
#include "driver/errors.h"
#include "report/report.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

// A program that checks a call stops or recovers; one that ignores it soon fails in some other way.
constexpr std::uint64_t kRecentCalls = 32;

// The last error or warning that a call of this thread drew.
struct LastTrouble {
  std::optional<Finding> finding;
  FindingNumber number = FindingNumber::none;
  std::uint64_t calls = 0;
  std::uint64_t works = 0;
};

// The failure that the program may have ignored just before this one.
const LastTrouble* recent_trouble() {
  const LastTrouble& last = PerThread<LastTrouble>::get();
  const bool recent = last.finding && state::Thread::current().calls - last.calls <= kRecentCalls;
  return recent ? &last : nullptr;
}

// After a refused lookup of a kernel, cudart goes on to its launch, which fails too.
bool echoes_missing_code(const Failure& failure, const LastTrouble& last) {
  return last.finding && last.finding->call && driver::is_image_error(last.finding->call->code) &&
         failure.launch && failure.launch->function == nullptr &&
         state::Thread::current().calls - last.calls <= 1 && state::Thread::current().works == last.works;
}

// One cause, told once: the call that met the shutdown, with what came of ignoring it.
Finding fold_into_shutdown(const Failure& failure, const Finding& first, FindingNumber number) {
  Finding finding = first;
  finding.severity = Severity::error;
  finding.summary =
      fmt::format("{}; the program went on, and then {} failed", first.summary, failure.describe_call());
  finding.related.push_back({"then failed", failure.stack, failure.call.explanation});
  finding.supersedes = {number};
  return finding;
}

Finding explain(const Failure& failure) {
  for (const auto check : {check_fork_after_init, check_after_shutdown, check_start, check_device_code,
                           check_launch, check_device, check_context, check_pointer}) {
    if (std::optional<Finding> finding = check(failure)) return std::move(*finding);
  }
  return explain_plainly(failure);
}

}  // namespace

void note_trouble(Finding finding, FindingNumber number) {
  const state::Thread& thread = state::Thread::current();
  PerThread<LastTrouble>::get() = {std::move(finding), number, thread.calls, thread.works};
}

std::optional<FindingNumber> diagnose(const Failure& failure) {
  if (driver::find_fault(failure.code) != nullptr) {
    report_fault(failure.code, &failure);
    // Whoever is hunting a fault may have set CUDA_LAUNCH_BLOCKING too late.
    check_environment();
    return std::nullopt;
  }
  if (report_broken_capture(failure)) return std::nullopt;

  // The program went on with the handle that a refused load did not give it.
  const bool no_handle =
      failure.code == CUDA_ERROR_INVALID_HANDLE || failure.code == CUDA_ERROR_INVALID_VALUE;
  if (no_handle && report_own_refusal()) return std::nullopt;

  const LastTrouble* last = recent_trouble();
  std::vector<Related> earlier;
  if (last != nullptr && last->finding && last->finding->stack != failure.stack) {
    earlier.push_back(
        {"earlier", last->finding->stack,
         fmt::format("{}. If the program ignored that, it may be the cause.", last->finding->summary)});
  }
  if (report_out_of_memory(failure, earlier)) return std::nullopt;
  if (last != nullptr && echoes_missing_code(failure, *last)) return last->number;

  Finding finding = explain(failure);
  if (finding.severity == Severity::note) {
    const FindingNumber number = report::publish(finding);
    // The same line may load another image next time.
    return failure.loads_module && !failure.by_nvidia_library() ? std::nullopt : std::optional(number);
  }

  if (last != nullptr && last->finding && last->finding->id == FindingId::after_shutdown &&
      last->finding->severity == Severity::warning && finding.id != FindingId::after_shutdown) {
    finding = fold_into_shutdown(failure, *last->finding, last->number);
  } else if (finding.repeat_key.empty()) {
    finding.related.insert(finding.related.end(), earlier.begin(), earlier.end());
  }
  const FindingNumber number = report::publish(finding);
  note_failure_in_capture(number);
  note_trouble(std::move(finding), number);
  return number;
}

}  // namespace cudatrace::checks
