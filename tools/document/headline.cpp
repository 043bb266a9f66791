#include "document/headline.h"

#include <algorithm>

#include <fmt/core.h>

#include "document/endings.h"

namespace cudatrace::tools {
namespace {

std::string describe_odd_ranks(const std::vector<RankState>& states) {
  std::size_t ranks = 0;
  for (const RankState& state : states) ranks += state.ranks.size();
  if (states.size() < 2 || states[0].ranks.size() * 2 > ranks ||
      (states.size() > 2 && states[0].ranks.size() == states[1].ranks.size())) {
    return {};
  }
  return fmt::format("the job hangs, and {} {}", describe_ranks(states[0].ranks),
                     states[0].ranks.size() == 1 ? "differs" : "differ");
}

class Headline {
 public:
  Headline(const Job& job, const Verdict& verdict, const Quote& quote)
      : job_(job), verdict_(verdict), quote_(quote) {}

  // Empty if no finding or exception accounts for how the job ended.
  std::string cause(const std::vector<RankState>& states) const {
    if (verdict_.exception_leads) {
      const report::ExceptionRecord& exception = *verdict_.raisers.front()->exception;
      return name(exception.name, place_of(exception), verdict_.raisers);
    }
    const Group* cause = verdict_.cause();
    if (cause == nullptr || (cause->weight == Weight::warning && !may_explain_end(*cause))) return {};
    if (std::string odd = cause->weight == Weight::hang ? describe_odd_ranks(states) : ""; !odd.empty())
      return odd;
    return (cause->first->is_probable ? "probably " : "") + name(*cause);
  }

  std::string without_cause() const {
    const std::string failure = describe_failure(job_);
    const std::string ending = failure.empty() ? "" : ", and " + failure;
    if (job_.losses.records > 0) return "they may have held an error" + ending;
    if (!job_.is_whole()) return "no error is in the part of the logs that can be read" + ending;
    if (job_.processes.empty()) return "no traced process used CUDA" + ending;
    if (!failure.empty() && verdict_.has_error()) {
      const auto last = std::ranges::max_element(verdict_.handled, {}, [](const Group& each) {
        return std::pair(each.weight == Weight::error, each.time_ns);
      });
      return fmt::format("{}, after it had handled {}", failure, name(*last));
    }
    if (!failure.empty()) return failure + ", and no CUDA error explains it";
    std::vector<const Process*> unfinished = job_.in_order();
    std::erase_if(unfinished, [](const Process* each) { return each->summary.has_value(); });
    if (unfinished.empty() || job_.succeeded()) return "no CUDA error or warning";
    return fmt::format("{} did not exit normally, and logged no {}error before that", describe(unfinished),
                       verdict_.has_error() ? "unhandled " : "");
  }

 private:
  // A missing library may be why a program gave up. A wait that ended is not, and no warning sends a signal.
  bool may_explain_end(const Group& warning) const {
    if (std::ranges::any_of(job_.runs, [](const auto& run) { return run.signal.has_value(); })) return false;
    return !traits_of(warning.finding().id).wait || describe_failure(job_).empty();
  }

  std::string name(const Group& group) const {
    return name(group.first->record.id_name(), place_of(group.first->record), group.processes);
  }
  std::string name(std::string_view what, const std::string& place,
                   const std::vector<const Process*>& processes) const {
    const bool says_who = job_.processes.size() > 1 || processes.front()->facts.rank;
    return fmt::format("{}{}{}", quote_(what), place.empty() ? "" : " at " + quote_(place),
                       says_who ? " in " + describe(processes) : "");
  }

  const Job& job_;
  const Verdict& verdict_;
  const Quote& quote_;
};

}  // namespace

std::string describe_failure(const Job& job) {
  const report::RunRecord* failed = nullptr;
  for (const report::RunRecord& run : job.runs) {
    if (run.exit_code != 0 && (failed == nullptr || (run.signal && !failed->signal))) failed = &run;
  }
  if (failed != nullptr) return "the command " + describe_exit(*failed);
  for (const Process* process : job.in_order()) {
    if (const int status = process->summary ? process->summary->exit_code.value_or(0) : 0; status != 0)
      return fmt::format("{} exited with status {}", process->name(), status);
  }
  return {};
}

std::string headline(const Job& job, const Verdict& verdict, const std::vector<RankState>& states,
                     const Quote& quote) {
  const Headline parts(job, verdict, quote);
  std::string cause = parts.cause(states);
  if (job.losses.records > 0)
    return "records were lost; " + (cause.empty() ? parts.without_cause() : "the rest show " + cause);
  if (cause.empty()) return (job.is_whole() ? "" : "the logs are incomplete; ") + parts.without_cause();
  return cause;
}

}  // namespace cudatrace::tools
