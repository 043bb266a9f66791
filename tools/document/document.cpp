#include "document/document.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/text.h"
#include "document/endings.h"
#include "document/finding_text.h"
#include "document/headline.h"
#include "document/markdown.h"
#include "document/suspect_gpu.h"
#include "log/redact.h"
#include "log/setup.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

using report::printable;

// Bytes for each part. Their sum is under Markdown::kLimit, so that no part can crowd out a later one.
constexpr std::size_t kCauseBudget = 7000;
constexpr std::size_t kStacksBudget = 9000;
constexpr std::size_t kOthersBudget = 9000;
constexpr std::size_t kEndingsBudget = 5000;
constexpr std::size_t kLibrariesBudget = 5000;
// Each of: an earlier error, more evidence, the exception, handled errors, ranks, machine, packages,
// variables, notes and the run.
constexpr std::size_t kListBudget = 2400;
constexpr std::size_t kGroupsListed = 40;

constexpr std::uint64_t kClockSkewNs = 1'000'000'000;

std::string capitalised(std::string text) {
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

std::string row_of(const Fact& fact) {
  if (fact.topic == Topic::libraries) return fact.value;
  if (fact.topic == Topic::packages) return fact.name + " " + fact.value;
  if (fact.topic == Topic::variables) return fact.name + "=" + fact.value;
  return fmt::format("{:<14} {}", fact.name, fact.value);
}

// Starting late is not enough: a slow rank may first use CUDA after another has failed, and then wait for it.
bool is_of_later_run(const Process& process, const Process& first, std::uint64_t failed_ns) {
  const auto folder = [](const Process& each) { return std::filesystem::path(each.file).parent_path(); };
  return process.wall_clock_ns(0) > failed_ns && folder(process) != folder(first);
}

// Whether `cause` names it as the failure that the program may have ignored just before.
bool is_named_as_earlier(const Group& group, const Group& cause) {
  return std::ranges::any_of(cause.first->record.related, [&](const report::LoggedRelated& each) {
    return each.role == "earlier" && each.text.starts_with(group.finding().summary);
  });
}

// A fault happens once, however many calls return its error.
std::string describe_repeats(const Group& group) {
  if (!traits_of(group.finding().id).lasting) return counted(group.count, "time");
  return counted(group.count - group.processes.size(), "later call") + " failed from this one cause";
}

class Report {
 public:
  Report(const Job& job, const Redactor& redactor) : job_(job), redactor_(redactor) {
    for (const Group& group : verdict_.findings) {
      if (&group != cause_) others_.push_back(&group);
    }
  }

  std::string write() {
    const auto code = [&](std::string_view text) { return page_.code(text); };
    page_.paragraph("## " + capitalised(headline(job_, verdict_, states_, code)));
    if (!job_.is_whole()) {
      page_.paragraph(fmt::format(
          "**This report is incomplete:** {}. What cudatrace printed during the run may tell more.",
          page_.code(describe_losses(job_))));
    }
    const bool hang_leads = cause_ != nullptr && cause_->weight == Weight::hang;
    if (hang_leads) add_rank_states();
    if (cause_ != nullptr) add_cause(*cause_);
    add_exception();
    if (!hang_leads) add_rank_states();
    add_suspect_gpu();
    add_echo_warning();
    page_.folded(counted(others_.size(), "other finding"), list(others_), kOthersBudget);
    add_handled();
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

  // The process, and the time, of what the report opens with.
  std::pair<const Process*, std::uint64_t> top() const {
    if (cause_ != nullptr) return {cause_->process, cause_->first->time_ns};
    if (!verdict_.exception_leads) return {};
    return {verdict_.raisers.front(), verdict_.raisers.front()->exception_ns};
  }

  std::string text_of(const Group& group) const {
    std::vector<std::string> origin;
    if (several())
      origin.push_back(fmt::format("on {} ({})", group.process->name(), group.process->facts.host));
    if (group.processes.size() > 1) origin.back() += " first; in all, " + describe(group.processes);
    if (group.count > group.processes.size()) origin.push_back(describe_repeats(group));
    const auto [leader, cause_ns] = top();
    if (const std::uint64_t own_ns = group.first->time_ns; leader != nullptr && own_ns != cause_ns) {
      origin.push_back(
          fmt::format("{} {} the {} at the top",
                      report::format_duration(std::max(own_ns, cause_ns) - std::min(own_ns, cause_ns)),
                      own_ns > cause_ns ? "after" : "before", cause_ != nullptr ? "finding" : "exception"));
    }
    return report::to_text(group.first->record, {.origin = join(origin, "; ")});
  }

  // Of too many, the middle gives way: the first errors and the last tell most.
  std::string list(const std::vector<const Group*>& groups) const {
    std::vector<std::string> texts;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (i < kGroupsListed / 2 || i + kGroupsListed / 2 >= groups.size()) {
        texts.push_back(text_of(*groups[i]));
      } else if (i == kGroupsListed / 2) {
        texts.push_back(fmt::format("… {} more\n", format_count(groups.size() - kGroupsListed)));
      }
    }
    return join(texts, "\n");
  }

  void add_cause(const Group& cause) {
    page_.block(text_of(cause), kCauseBudget);
    const auto earlier =
        std::ranges::find_if(others_, [&](const Group* each) { return is_named_as_earlier(*each, cause); });
    if (earlier != others_.end()) {
      page_.paragraph("Just before that:");
      page_.block(text_of(**earlier), kListBudget);
      others_.erase(earlier);
    }
    page_.folded("More evidence", describe_folded_details(cause.finding()), kListBudget);
    page_.folded("Whole stacks", describe_stacks(cause.first->record), kStacksBudget);
  }

  void add_exception() {
    if (verdict_.raisers.empty()) return;
    const report::ExceptionRecord& exception = *verdict_.raisers.front()->exception;
    if (!verdict_.exception_leads) {
      page_.paragraph(fmt::format("{} ended with this exception:",
                                  several() ? capitalised(describe(verdict_.raisers)) : "The program"));
      return page_.block(describe_exception(exception, true), kListBudget);
    }
    page_.block(describe_exception(exception, false), kCauseBudget);
    page_.paragraph(
        verdict_.count(Severity::error) == 0
            ? "This uncaught exception ended the program. No CUDA error stands."
            : "This uncaught exception ended the program. It does not seem to come from a CUDA error below.");
    page_.folded("Whole stacks", describe_stack("raised at", exception.stack), kStacksBudget);
  }

  void add_handled() {
    std::vector<std::string> lines;
    for (const Group& group : verdict_.handled) {
      const std::string place = place_of(group.first->record);
      lines.push_back(printable(fmt::format("{}{}: {}", group.first->record.id_name(),
                                            place.empty() ? "" : " at " + place, group.finding().summary)));
      lines.push_back(printable(
          fmt::format("  handled: {}{}{}", group.first->handled.value_or(""),
                      several() ? "; " + describe(group.processes) : "",
                      group.count > group.processes.size() ? "; " + counted(group.count, "time") : "")));
    }
    page_.folded(counted(verdict_.handled.size(), "failure") + " that the program handled", join(lines, "\n"),
                 kListBudget);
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

  void add_echo_warning() {
    const auto [leader, cause_ns] = top();
    bool has_echoes = false;
    bool is_close = false;
    for (const Group* group : others_) {
      const bool is_failure =
          group->finding().severity == Severity::error || group->finding().id == FindingId::hang;
      if (!is_failure || group->process == leader || group->first->time_ns < cause_ns ||
          is_of_later_run(*group->process, *leader, cause_ns)) {
        continue;
      }
      has_echoes = true;
      is_close |=
          group->process->facts.host != leader->facts.host && group->first->time_ns - cause_ns < kClockSkewNs;
    }
    if (!has_echoes) return;
    page_.paragraph(fmt::format(
        "{} reported first. What other processes reported later may only echo that.{}",
        capitalised(leader->name()),
        is_close ? " Another host followed within a second, so the order depends on their clocks." : ""));
  }

  void add_endings() {
    if (cut_short_.empty()) return;
    page_.paragraph(
        fmt::format("The log has no normal exit for {}. That happens with a signal, an abort, `_exit` or "
                    "`exec`, with a process that is still running, and with a log that is cut off or could "
                    "not be written.",
                    describe(cut_short_)));
    std::string text;
    for (std::size_t i = 0; i < std::min(cut_short_.size(), kEndingsShown); ++i)
      text += describe_last_moments(*cut_short_[i]);
    if (!job_.succeeded() && !verdict_.exception_leads &&
        (cause_ == nullptr || cause_->finding().severity != Severity::error || cause_->first->is_probable)) {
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
  Verdict verdict_ = judge(job_);
  const Group* cause_ = verdict_.cause();
  std::vector<const Group*> others_;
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
