#include "explain/next_step.h"

#include <algorithm>

#include <fmt/core.h>

#include "driver/errors.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::string_view kFolder = "snapshots";

// "run `cudatrace run --guard -- ./app`".
std::string run_with(const Rerun& rerun, std::string_view flags) {
  return rerun.command.empty() ? fmt::format("put `cudatrace run {} --` before your command", flags)
                               : fmt::format("run `cudatrace run {} -- {}`", flags, rerun.command);
}

std::string replay(const Rerun& rerun) {
  if (!rerun.snapshot.empty()) return fmt::format("run `cudatrace replay {}`", rerun.snapshot);
  // The fault may be the guard's doing, and then comes only with it, set as it is.
  const std::string guard = rerun.guarded ? fmt::format("--guard{} ", rerun.guard_flags) : "";
  const std::string flags = fmt::format("{}--snapshot {}", guard, kFolder);
  return fmt::format("{}, and then run `cudatrace replay {}`", run_with(rerun, flags), kFolder);
}

bool is_pooled(const Work& work) {
  return std::ranges::any_of(work.pointers, [](const Pointer& each) { return each.where.block.pool; });
}

std::string sanitize(const Work& work) {
  // The name goes into a command line, and the program chose it.
  const std::string name = bare_name(work.code.name);
  return fmt::format("put `{}compute-sanitizer{}` before your command",
                     is_pooled(work) ? "PYTORCH_NO_CUDA_MEMORY_CACHING=1 " : "",
                     is_identifier(name) ? " --kernel-name kns=" + name : "");
}

// Once a snapshot is being taken, the step after the replay is worth a sentence too.
std::string after_replay(const Rerun& rerun, const Work& work) {
  if (rerun.snapshot.empty()) return "";
  return rerun.guarded ? fmt::format(" If the fault does not recur, {}.", sanitize(work))
                       : fmt::format(" If that shows no cause, earlier work may have spoiled the memory: {}.",
                                     run_with(rerun, "--guard"));
}

bool can_replay(const Fault& fault, const Work& work) {
  return fault.rerun.can_snapshot && work.kind == WorkKind::kernel;
}

}  // namespace

std::string step_to_line(const Fault& fault, const Work& work) {
  const bool lacks_lines = work.code.facts.has_lines == false && !is_pooled(work) && !work.library;
  const std::string_view lines = lacks_lines ? " The line needs a kernel compiled with -lineinfo." : "";
  if (!can_replay(fault, work))
    return fmt::format("To get the thread and the line, {}.{}", sanitize(work), lines);
  return fmt::format("To get the line, {} (--sanitize adds the thread).{}{}", replay(fault.rerun), lines,
                     after_replay(fault.rerun, work));
}

std::string step_to_origin(const Fault& fault) {
  if (fault.rerun.guarded) return "";
  return fmt::format(" If that was right when it was made, other work may have overwritten it: {}.",
                     run_with(fault.rerun, "--guard"));
}

std::string step_to_proof(const Fault& fault, const Work& likeliest) {
  return can_replay(fault, likeliest) ? fmt::format(" To be sure of the launch, {}.", replay(fault.rerun))
                                      : "";
}

std::string step_to_kernel(const Fault& fault, const std::vector<Suspicion>& ranked) {
  const driver::Fault& kind = *driver::find_fault(fault.code);
  if (kind.blame == driver::Blame::machine) return fmt::format("{}.", kind.advice);
  if (fault.attribution == "off") return "Run again without CUDATRACE_ATTRIBUTION=off to find the launch.";
  const auto replayable = [&](const Suspicion& each) { return can_replay(fault, each.candidate->work); };
  if (std::ranges::any_of(ranked, replayable)) {
    return fmt::format("To try each suspect alone and get the faulting line, {}.{}", replay(fault.rerun),
                       after_replay(fault.rerun, {}));
  }
  const bool apart = std::ranges::any_of(ranked, [&](const Suspicion& each) {
    return each.candidate->work.queue_place != ranked.front().candidate->work.queue_place;
  });
  return fmt::format(
      "Check the suspects or, to narrow them down, {}.",
      fault.attribution != "sync" && apart ? run_with(fault.rerun, "--attribution sync") : sanitize({}));
}

}  // namespace cudatrace::explain
