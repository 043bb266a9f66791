// A process that crashes cannot say that the routine failure just before was none. Its flight recorder can.
#include <algorithm>
#include <array>
#include <csignal>

#include <fmt/core.h>

#include "base/text.h"
#include "log/flight_record.h"
#include "log/job.h"

namespace cudatrace::tools {
namespace {

constexpr int kNotReady = 600;
constexpr int kShellSignalBase = 128;
constexpr std::array kCrashes = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};

int signal_of(const report::RunRecord& run) {
  return run.signal.value_or(std::max(run.exit_code.value_or(0), kShellSignalBase) - kShellSignalBase);
}

bool crashed(const report::RunRecord& run) { return std::ranges::count(kCrashes, signal_of(run)) > 0; }

bool is_crash_without_cause(const Finding& finding) {
  return finding.id == FindingId::host_crash &&
         std::ranges::count(finding.details, "cause", &Detail::label) != 0;
}

bool has_explanation(const Process& process) {
  return process.exception || std::ranges::any_of(process.findings, [&](const Occurrence& each) {
           const Finding& finding = each.record.finding;
           return process.stands(each) && !each.handled && !each.is_over &&
                  !is_crash_without_cause(finding) &&
                  (finding.severity == Severity::error || finding.id == FindingId::hang);
         });
}

// A check macro asks for the error's name before it aborts.
std::optional<RecordedCall> last_real_call(const Process& process) {
  const std::vector<RecordedCall> calls = last_calls(process);
  const auto last = std::find_if(calls.rbegin(), calls.rend(), [](const RecordedCall& each) {
    return !contains(each.name, "GetError") && !contains(each.name, "LastError");
  });
  return last == calls.rend() ? std::nullopt : std::optional(*last);
}

Occurrence as_error(Occurrence note, const RecordedCall& call) {
  Finding& finding = note.record.finding;
  finding.severity = Severity::error;
  finding.summary += "; this probably ended the program";
  finding.details.push_back(
      {"evidence", "programs often expect this failure, but it was this one's last call"});
  finding.fix = fmt::format("Handle this result of {}, or remove its cause.", call.name);
  note.time_ns = call.time_ns;
  note.is_probable = true;
  return note;
}

}  // namespace

void add_probable_errors(Job& job) {
  // A process that was stopped from outside, or because another failed, was in some call by chance.
  const bool crash = std::ranges::any_of(job.runs, crashed);
  const bool stopped = std::ranges::any_of(job.runs, [](const auto& run) { return signal_of(run) != 0; });
  if (!crash && (stopped || job.succeeded() || std::ranges::any_of(job.processes, has_explanation))) return;
  const auto cut_short =
      std::ranges::count_if(job.processes, [](const Process& each) { return !each.summary; });
  for (Process& process : job.processes) {
    if (process.routine_failures.empty() || has_explanation(process)) continue;
    const std::optional<RecordedCall> call = last_real_call(process);
    // Whoever waits is likely to have just polled.
    if (!call || !call->code || (call->code == kNotReady && !(crash && cut_short == 1))) continue;
    const auto note = process.routine_failures.find({call->name, *call->code});
    if (note == process.routine_failures.end()) continue;
    job.notes.erase(likeness(note->second.record));
    process.findings.push_back(as_error(note->second, *call));
  }
}

}  // namespace cudatrace::tools
