#include "document/document.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/text.h"
#include "document/causes.h"
#include "document/endings.h"
#include "document/markdown.h"
#include "document/suspect_gpu.h"
#include "log/redact.h"
#include "log/setup.h"
#include "report/render.h"
#include "report/stack_text.h"

namespace cudatrace::tools {
namespace {

using report::printable;

// Bytes for each part. Their sum is under Markdown::kLimit, so that no part can crowd out a later one.
constexpr std::size_t kCauseBudget = 7000;
constexpr std::size_t kStacksBudget = 11000;
constexpr std::size_t kOthersBudget = 12000;
constexpr std::size_t kEndingsBudget = 6000;
constexpr std::size_t kLibrariesBudget = 7000;
constexpr std::size_t kListBudget = 2400;  // each of: ranks, machine, packages, variables, notes, the run

constexpr std::uint64_t kClockSkewNs = 1'000'000'000;

std::string capitalised(std::string text) {
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

std::string describe_stack(std::string_view title, const report::LoggedStack& stack) {
  if (stack.frames().empty()) return {};
  std::string text = printable(title) + '\n';
  std::map<std::string, std::string> unresolved;
  for (const report::LoggedFrame& frame : stack.frames()) {
    text += fmt::format("{} {}\n", frame.own ? '>' : ' ', printable(report::describe(frame)));
    if (frame.file.empty() && !frame.build_id.empty() && frame.owner == Owner::user) {
      unresolved[std::string(file_name(frame.module))] = frame.build_id;
    }
  }
  for (const auto& [module, build_id] : unresolved)
    text += printable(fmt::format("  ({} has build id {})", module, build_id)) + '\n';
  return text;
}

std::string row_of(const Fact& fact) {
  if (fact.topic == Topic::libraries) return fact.value;
  if (fact.topic == Topic::packages) return fact.name + " " + fact.value;
  if (fact.topic == Topic::variables) return fact.name + "=" + fact.value;
  return fmt::format("{:<14} {}", fact.name, fact.value);
}

// Starting late is not enough: a slow rank may first use CUDA after another has failed, and then wait for it.
bool is_of_later_run(const Process& process, const Group& cause) {
  const auto folder = [](const Process& each) { return std::filesystem::path(each.file).parent_path(); };
  return process.wall_clock_ns(0) > cause.first->time_ns && folder(process) != folder(*cause.process);
}

class Report {
 public:
  Report(const Job& job, const Redactor& redactor) : job_(job), redactor_(redactor) {}

  std::string write() {
    page_.paragraph("## " + headline());
    const bool hang_leads = !groups_.empty() && groups_.front().finding().id == FindingId::hang;
    if (hang_leads) add_rank_states();
    if (!groups_.empty()) add_cause(groups_.front());
    if (!hang_leads) add_rank_states();
    add_suspect_gpu();
    add_other_findings();
    add_endings();
    add_run();
    add_setup();
    add_notes();
    page_.paragraph(fmt::format("<sub>Made by cudatrace {}. {}</sub>", CUDATRACE_VERSION,
                                redactor_.enabled()
                                    ? "Names, string literals and values not known to be harmless are masked."
                                    : "Nothing is masked."));
    return page_.text();
  }

 private:
  bool several() const { return job_.processes.size() > 1; }

  // Python's multiprocessing ends its healthy workers with _exit.
  bool succeeded() const {
    return !job_.runs.empty() &&
           std::ranges::all_of(job_.runs, [](const auto& run) { return run.exit_code == 0; });
  }

  std::string headline() const {
    if (job_.processes.empty())
      return job_.damaged_lines > 0 ? "The logs are damaged" : "No traced process used CUDA";
    const bool has_error = !groups_.empty() && groups_.front().finding().severity == Severity::error;
    if (!groups_.empty() && groups_.front().finding().id == FindingId::hang && states_.size() > 1 &&
        states_.front().ranks.size() * 2 <= ranks_in_states() &&
        (states_.size() == 2 || states_[0].ranks.size() < states_[1].ranks.size())) {
      return fmt::format("The job hangs, and {} {}", describe_ranks(states_.front().ranks),
                         states_.front().ranks.size() == 1 ? "differs" : "differ");
    }
    const auto killed =
        std::find_if(job_.runs.begin(), job_.runs.end(), [](const auto& run) { return run.signal; });
    if (!has_error && killed != job_.runs.end() &&
        (groups_.empty() || groups_.front().finding().id != FindingId::hang)) {
      return "No CUDA error, but the command " + describe_exit(*killed);
    }
    if (groups_.empty()) {
      if (job_.damaged_lines > 0) return "No CUDA error in the part of the logs that can be read";
      return cut_short_.empty() || succeeded()
                 ? "No CUDA error or warning"
                 : fmt::format("No CUDA error, but {} did not exit normally", describe(cut_short_));
    }
    const Group& cause = groups_.front();
    const std::string place = place_of(cause.first->record);
    return fmt::format("{}{}{}", page_.code(cause.first->record.id_name()),
                       place.empty() ? "" : " at " + page_.code(place),
                       several() || cause.process->facts.rank ? " in " + describe(cause.processes) : "");
  }

  std::size_t ranks_in_states() const {
    std::size_t ranks = 0;
    for (const RankState& state : states_) ranks += state.ranks.size();
    return ranks;
  }

  std::string text_of(const Group& group) const {
    std::vector<std::string> origin;
    if (several())
      origin.push_back(fmt::format("on {} ({})", group.process->name(), group.process->facts.host));
    if (group.processes.size() > 1) origin.back() += " first; in all, " + describe(group.processes);
    if (group.count > group.processes.size()) origin.push_back(counted(group.count, "time"));
    const std::uint64_t cause_ns = groups_.front().first->time_ns;
    if (const std::uint64_t own_ns = group.first->time_ns; own_ns != cause_ns) {
      origin.push_back(
          fmt::format("{} {} the finding at the top",
                      report::format_duration(std::max(own_ns, cause_ns) - std::min(own_ns, cause_ns)),
                      own_ns > cause_ns ? "after" : "before"));
    }
    return report::to_text(group.first->record, {.origin = join(origin, "; ")});
  }

  void add_cause(const Group& cause) {
    page_.block(text_of(cause), kCauseBudget);
    const report::FindingRecord& record = cause.first->record;
    std::string stacks = describe_stack(record.finding.stack_label, record.stack);
    for (const auto& related : record.related) stacks += describe_stack(related.role, related.stack);
    for (const auto& suspect : record.suspects) stacks += describe_stack(suspect.text, suspect.stack);
    if (!record.finding.kernel.empty())
      stacks = fmt::format("kernel\n  {}\n{}", printable(record.finding.kernel), stacks);
    page_.folded("Whole stacks", stacks, kStacksBudget);
  }

  void add_rank_states() {
    if (states_.empty()) return;
    page_.paragraph(states_.size() == 1 ? "All ranks wait in the same place:"
                                        : "Where each rank was, the odd one out first:");
    std::string text;
    for (const RankState& each : states_)
      text += printable(fmt::format("{:<14} {}", describe_ranks(each.ranks), each.state)) + '\n';
    page_.block(text, kListBudget);
  }

  void add_suspect_gpu() {
    const std::optional<SuspectGpu> suspect = suspect_gpu(job_);
    if (!suspect) return;
    page_.paragraph(fmt::format(
        "In {} runs the first fault was on the same GPU, {} of {}, though the code or the rank differed. "
        "That may be chance, or a failing card: run `cudatrace doctor` there, and try the job without that "
        "GPU.",
        suspect->processes.size(), page_.code(suspect->uuid),
        page_.code(suspect->processes.front()->facts.host)));
  }

  void add_other_findings() {
    if (groups_.size() < 2) return;
    const Group& cause = groups_.front();
    std::string text;
    bool has_echoes = false;
    bool is_close = false;
    for (auto group = groups_.begin() + 1; group != groups_.end(); ++group) {
      text += (text.empty() ? "" : "\n") + text_of(*group);
      const bool is_failure =
          group->finding().severity == Severity::error || group->finding().id == FindingId::hang;
      if (!is_failure || group->process == cause.process || group->first->time_ns < cause.first->time_ns ||
          is_of_later_run(*group->process, cause)) {
        continue;
      }
      has_echoes = true;
      is_close |= group->process->facts.host != cause.process->facts.host &&
                  group->first->time_ns - cause.first->time_ns < kClockSkewNs;
    }
    if (has_echoes) {
      page_.paragraph(fmt::format(
          "{} reported first. What other processes reported later may only echo that.{}",
          capitalised(cause.process->name()),
          is_close ? " Another host followed within a second, so the order depends on their clocks." : ""));
    }
    page_.folded(counted(groups_.size() - 1, "other finding"), text, kOthersBudget);
  }

  void add_endings() {
    if (cut_short_.empty()) return;
    page_.paragraph(
        fmt::format("The log has no normal exit for {}. That happens with a signal, an abort, `_exit` or "
                    "`exec`, with a process that is still running, and with a log that is cut off.",
                    describe(cut_short_)));
    std::string text;
    for (std::size_t i = 0; i < std::min(cut_short_.size(), kEndingsShown); ++i)
      text += describe_last_moments(*cut_short_[i]);
    if (!succeeded() && (groups_.empty() || groups_.front().finding().severity != Severity::error)) {
      page_.block(text, kEndingsBudget);
    } else {
      page_.folded("Last calls and work in flight", text, kEndingsBudget);
    }
  }

  void add_run() {
    std::vector<std::string> lines;
    const auto add = [&](const std::string& line) {
      if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(line);
    };
    std::set<std::pair<std::string, std::string>> shown;  // each rank may have its own `cudatrace run`
    for (const report::RunRecord& run : job_.runs) {
      const auto [each, is_new] = shown.emplace("$ " + command_line(run.command), describe_exit(run));
      if (is_new) lines.insert(lines.end(), {each->first, each->second});
    }
    std::set<std::string> hosts;
    report::SummaryRecord total;
    for (const Process& process : job_.processes) {
      hosts.insert(process.facts.host);
      const report::SummaryRecord summary = process.summary.value_or(report::SummaryRecord{});
      total = {total.calls + summary.calls, total.launches + summary.launches,
               total.suppressed + summary.suppressed, total.dropped + summary.dropped};
    }
    if (several())
      add(fmt::format("{} on {} used CUDA", counted(job_.processes.size(), "process", "processes"),
                      counted(hosts.size(), "host")));
    if (cut_short_.empty() && total.calls > 0)
      add(fmt::format("{}, {}", counted(total.calls, "call"), counted(total.launches, "launch", "launches")));
    if (total.suppressed > 0) add(counted(total.suppressed, "finding") + " suppressed");
    if (total.dropped > 0)
      add(counted(total.dropped, "finding") + " not logged, being one too many of its kind");
    if (job_.damaged_lines > 0) add(counted(job_.damaged_lines, "line") + " of the logs cut off or damaged");
    for (const Process& process : job_.processes) {
      for (const std::string& message : process.messages) {
        if (lines.size() < 30) add("cudatrace: " + message);
      }
    }
    std::transform(lines.begin(), lines.end(), lines.begin(), printable);
    if (!lines.empty()) page_.paragraph("### Run");
    page_.block(join(lines, "\n"), kListBudget);
  }

  void add_setup() {
    std::map<Topic, std::string> lists;
    for (const auto& [fact, processes] : setup_of(job_)) {
      if (fact.name == "command" && !job_.runs.empty()) continue;
      const std::string who =
          processes.size() == job_.processes.size() ? "" : fmt::format("  [{}]", describe(processes));
      lists[fact.topic] += printable(row_of(fact) + who) + '\n';
    }
    for (const auto& [topic, list] : lists) {
      if (topic == Topic::machine) {
        page_.paragraph("### Machine");
        page_.block(list, kListBudget);
      } else {
        page_.folded(title_of(topic), list, topic == Topic::libraries ? kLibrariesBudget : kListBudget);
      }
    }
  }

  void add_notes() {
    std::string text;
    for (const auto& [key, note] : job_.notes) text += printable(note) + '\n';
    page_.folded("Routine failures, which healthy programs have too", text, kListBudget);
  }

  const Job& job_;
  const Redactor& redactor_;
  Markdown page_;
  std::vector<Group> groups_ = group_findings(job_);
  std::vector<RankState> states_ = rank_states(job_);
  std::vector<const Process*> cut_short_ = cut_short(job_);
};

}  // namespace

std::string write_report(const Job& job, bool redact) {
  Redactor redactor(redact);
  redactor.learn(job);
  return Report(redactor.masked(job), redactor).write();
}

}  // namespace cudatrace::tools
