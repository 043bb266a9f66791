#include "document/outcome.h"

#include <algorithm>

#include "base/text.h"
#include "log/flight_record.h"

namespace cudatrace::tools {
namespace {

bool is_error(const Occurrence& each) {
  return each.record.finding.severity == Severity::error && each.record.finding.id != FindingId::hang;
}

bool is_standing_error(const Process& process, const Occurrence& each) {
  return is_error(each) && process.stands(each) && !each.handled;
}

// A crash that shows no cause of its own, soon after an error that may be one.
bool is_crash_after_error(const Occurrence& each) {
  const Finding& finding = each.record.finding;
  return finding.id == FindingId::host_crash &&
         std::ranges::count(finding.details, "earlier", &Detail::label) != 0;
}

const Occurrence* first_of(const Process& process, auto test) {
  const auto found = std::ranges::find_if(process.findings, test);
  return found == process.findings.end() ? nullptr : &*found;
}

const Occurrence* last_of(const Process& process, auto test) {
  const auto found = std::find_if(process.findings.rbegin(), process.findings.rend(), test);
  return found == process.findings.rend() ? nullptr : &*found;
}

// A traceback has only Python frames, so for an error in the user's own extension the line that called it
// counts.
bool passes_through(const report::LoggedStack& traceback, const report::LoggedStack& stack) {
  const auto frames = stack.frames();
  const auto line = std::ranges::find_if(frames, [](const report::LoggedFrame& each) {
    return each.python && (each.own || each.owner == Owner::user);
  });
  return line != frames.end() && std::ranges::any_of(traceback.frames(), [&](const Frame& each) {
           return each.line == line->line && file_name(each.file) == file_name(line->file);
         });
}

bool passes_through(const report::LoggedStack& traceback, const report::FindingRecord& error) {
  return passes_through(traceback, error.stack) || std::ranges::any_of(error.related, [&](const auto& each) {
           return each.role == "noticed by" && passes_through(traceback, each.stack);
         });
}

}  // namespace

Outcome outcome_of(const Job& job, const Process& process) {
  if (process.summary && process.summary->exit_code)
    return process.summary->exit_code == 0 ? Outcome::well : Outcome::badly;
  if (process.exception) return Outcome::badly;
  // Python's multiprocessing ends its healthy workers with _exit.
  if (job.succeeded()) return Outcome::well;
  return process.summary && job.runs.empty() ? Outcome::unknown : Outcome::badly;
}

const Occurrence* lasting_error(const Process& process) {
  const auto first_lasting = [&](bool recoverable) {
    return first_of(process, [&](const Occurrence& each) {
      const FindingTraits& traits = traits_of(each.record.finding.id);
      return is_standing_error(process, each) && traits.lasting && traits.recoverable == recoverable;
    });
  };
  // A broken capture does not explain a later fault.
  const Occurrence* final = first_lasting(false);
  return final != nullptr ? final : first_lasting(true);
}

const Occurrence* standing_hang(const Process& process) {
  return first_of(process, [&](const Occurrence& each) {
    return each.record.finding.id == FindingId::hang && process.stands(each) && !each.is_over;
  });
}

bool was_interrupted(const Process& process) {
  return process.exception &&
         (process.exception->name == "KeyboardInterrupt" || standing_hang(process) != nullptr);
}

const Occurrence* fatal_error(const Process& process) {
  const Occurrence* last = last_of(process, [&](const Occurrence& each) {
    return is_standing_error(process, each) && !is_crash_after_error(each);
  });
  // Only a context that works refuses memory or a launch's shape, so the program has reset the one that
  // faulted.
  const bool recovered = last != nullptr && (last->record.finding.id == FindingId::out_of_memory ||
                                             last->record.finding.id == FindingId::bad_launch);
  if (const Occurrence* lasting = lasting_error(process);
      lasting != nullptr && !(recovered && lasting->record.finding.id == FindingId::gpu_fault))
    return lasting;
  if (!process.exception || was_interrupted(process)) return last;

  // An error can count as handled only because the program used CUDA while the exception unwound it.
  const bool is_about_cuda = process.exception_is_about_cuda;
  const Occurrence* raised = last_of(process, [&](const Occurrence& each) {
    return is_error(each) && process.stands(each) && (!each.handled || is_about_cuda) &&
           passes_through(process.exception->stack, each.record);
  });
  if (raised != nullptr && !(raised->handled && last != nullptr && last->time_ns > raised->time_ns))
    return raised;
  return is_about_cuda ? last : nullptr;
}

std::uint64_t time_of_failure(const Process& process, const Occurrence& error) {
  if (process.summary || process.exception || traits_of(error.record.finding.id).lasting)
    return error.time_ns;
  const std::vector<RecordedCall> calls = last_calls(process);
  return calls.empty() ? error.time_ns : std::max(error.time_ns, calls.back().time_ns);
}

}  // namespace cudatrace::tools
