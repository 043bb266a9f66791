#include "document/verdict.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "document/outcome.h"

namespace cudatrace::tools {
namespace {

bool is_diagnosed_error(const Occurrence& each) {
  const Finding& finding = each.record.finding;
  return finding.severity == Severity::error && !traits_of(finding.id).vague && finding.id != FindingId::hang;
}

// Weighs the findings of one process.
class Scales {
 public:
  Scales(const Job& job, const Process& process, std::uint64_t last_rank_start)
      : process_(process), outcome_(outcome_of(job, process)), last_rank_start_(last_rank_start) {
    if (outcome_ == Outcome::badly) fatal_ = fatal_error(process);
    // A rank may catch its fault and exit with 0, and yet leave the others to fail.
    if (outcome_ == Outcome::well && process.facts.rank) fatal_ = lasting_error(process);
    const auto diagnosed = std::ranges::find_if(process.findings, [&](const Occurrence& each) {
      return process.stands(each) && !each.handled && is_diagnosed_error(each);
    });
    if (diagnosed != process.findings.end()) diagnosed_ns_ = diagnosed->time_ns;
  }

  bool is_handled(const Occurrence& each) const { return each.handled && &each != fatal_; }

  std::pair<Weight, std::uint64_t> weigh(const Occurrence& each) const {
    const Weight weight = weight_of(each);
    return {weight, weight == Weight::fatal && outcome_ == Outcome::badly ? time_of_failure(process_, each)
                                                                          : each.time_ns};
  }

 private:
  Weight weight_of(const Occurrence& each) const {
    const Finding& finding = each.record.finding;
    if (is_handled(each))
      return outcome_ == Outcome::well || !process_.stands(each) ? Weight::warning : Weight::error;
    if (finding.id == FindingId::hang && !each.is_over) return Weight::hang;
    if (finding.severity != Severity::error) return Weight::warning;
    // A launcher that went on to start the ranks.
    if (!process_.facts.rank && each.time_ns < last_rank_start_) return Weight::survived;
    if (&each == fatal_) return Weight::fatal;
    if (each.time_ns < diagnosed_ns_ && !is_diagnosed_error(each)) return Weight::survived;
    return outcome_ == Outcome::unknown ? Weight::fatal : Weight::error;
  }

  const Process& process_;
  Outcome outcome_;
  std::uint64_t last_rank_start_;
  const Occurrence* fatal_ = nullptr;
  std::uint64_t diagnosed_ns_ = 0;
};

std::vector<Group> in_order(std::map<std::string, Group>& by_likeness) {
  std::vector<Group> groups;
  groups.reserve(by_likeness.size());
  for (auto& [key, group] : by_likeness) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, {},
                           [](const Group& group) { return std::pair(group.weight, group.time_ns); });
  return groups;
}

void group_findings(const Job& job, Verdict& verdict) {
  std::uint64_t last_rank_start = 0;
  for (const Process& process : job.processes) {
    if (process.facts.rank) last_rank_start = std::max(last_rank_start, process.wall_clock_ns(0));
  }
  std::map<std::string, Group> findings;
  std::map<std::string, Group> handled;
  for (const Process* process : job.in_order()) {
    const Scales scales(job, *process, last_rank_start);
    for (const Occurrence& each : process->findings) {
      if (!process->stands(each) && !each.handled) continue;
      Group& group =
          (scales.is_handled(each) ? handled
                                   : findings)[likeness(each.record) + (each.is_over ? " over" : "")];
      const auto weighed = scales.weigh(each);
      if (group.first == nullptr || weighed < std::pair(group.weight, group.time_ns)) {
        group.first = &each;
        group.process = process;
        std::tie(group.weight, group.time_ns) = weighed;
      }
      if (group.processes.empty() || group.processes.back() != process) group.processes.push_back(process);
      const auto count = process->counts.find(each.record.number);
      group.count += count == process->counts.end() ? 1 : count->second;
    }
  }
  verdict.findings = in_order(findings);
  verdict.handled = in_order(handled);
}

// Its exception only says that a child failed.
bool is_launcher(const Process& process, bool job_has_ranks) {
  return (job_has_ranks && !process.facts.rank) || process.exception->name.ends_with("ChildFailedError");
}

bool can_lead(const Process& raiser, const Group* top, bool job_has_ranks) {
  if (is_launcher(raiser, job_has_ranks) || fatal_error(raiser) != nullptr) return false;
  if (top == nullptr) return true;
  if (was_interrupted(raiser)) return top->weight == Weight::warning;
  return top->weight != Weight::fatal || raiser.exception_ns < top->time_ns;
}

void choose_exception(const Job& job, Verdict& verdict) {
  std::vector<const Process*> raisers = job.in_order();
  const bool has_ranks = !raisers.empty() && raisers.front()->facts.rank;
  std::erase_if(raisers, [&](const Process* each) {
    return !each->exception || outcome_of(job, *each) != Outcome::badly;
  });
  if (raisers.empty()) return;
  std::ranges::stable_sort(
      raisers, {}, [](const Process* each) { return std::pair(was_interrupted(*each), each->exception_ns); });

  const Group* top = verdict.cause();
  auto chosen =
      std::ranges::find_if(raisers, [&](const Process* each) { return can_lead(*each, top, has_ranks); });
  verdict.exception_leads = chosen != raisers.end();
  if (chosen == raisers.end() && top != nullptr) chosen = std::ranges::find(raisers, top->process);
  const Process* first = chosen == raisers.end() ? raisers.front() : *chosen;
  verdict.raisers = {first};
  std::ranges::copy_if(raisers, std::back_inserter(verdict.raisers), [&](const Process* each) {
    return each != first && each->exception->name == first->exception->name &&
           place_of(*each->exception) == place_of(*first->exception);
  });
}

}  // namespace

std::size_t Verdict::count(Severity severity) const {
  return std::ranges::count(findings, severity, [](const Group& group) { return group.finding().severity; });
}

bool Verdict::has_error() const {
  return count(Severity::error) > 0 || std::ranges::count(handled, Weight::error, &Group::weight) > 0;
}

Verdict judge(const Job& job) {
  Verdict verdict;
  group_findings(job, verdict);
  choose_exception(job, verdict);
  return verdict;
}

std::string place_of(const report::ExceptionRecord& exception) {
  const Frame* own = exception.stack.own_frame();
  if (own == nullptr && !exception.stack.empty()) own = &exception.stack.frames().front();
  return own == nullptr ? "" : stack::place(*own);
}

}  // namespace cudatrace::tools
