#include "diff/comparison.h"

#include <fmt/core.h>

#include "report/fields.h"

namespace cudatrace::tools {
namespace {

// Processes of one rank pair up in the order in which they started.
std::vector<Divergence> compare_calls(const TracedRun& a, const TracedRun& b, const Redactor& redactor) {
  std::multimap<std::optional<int>, const Process*> partners;
  for (const Process* process : b.job().in_order()) partners.emplace(process->facts.rank, process);
  for (const Process* process : a.job().in_order()) {
    const auto partner = partners.lower_bound(process->facts.rank);
    if (partner == partners.end() || partner->first != process->facts.rank) continue;
    if (auto found = first_divergences(a, *process, b, *partner->second, redactor); !found.empty())
      return found;
    partners.erase(partner);
  }
  return {};
}

std::set<std::string> filters_of(const Job& job) {
  std::set<std::string> filters;
  for (const Process& process : job.processes) {
    for (const auto& [name, value, folded] : process.facts.variables) {
      if (name == "CUDATRACE_TRACE_CALLS" || name == "CUDATRACE_TRACE_SKIP") filters.insert(name + value);
    }
  }
  return filters;
}

void drop_equal(Differences& values) {
  std::erase_if(values, [](const auto& entry) { return entry.second[0] == entry.second[1]; });
}

std::map<Topic, Differences> compare_setups(const std::array<const Job*, 2>& logged,
                                            const std::array<Job, 2>& shown) {
  std::map<Topic, Differences> values;
  std::map<Topic, Differences> masks;
  for (const int side : {0, 1}) {
    for (const Process& process : logged[side]->processes) {
      const std::vector<Fact> facts = setup_of(process);
      const std::vector<Fact> masked = setup_of(shown[side].processes.at(process.index));
      for (std::size_t i = 0; i < facts.size(); ++i) {
        const Fact& fact = masked.at(i);
        values[fact.topic][fact.name][side].insert(facts[i].value);
        masks[fact.topic][fact.name][side].insert(fact.value);
      }
    }
  }
  std::map<Topic, Differences> differing;
  for (auto& [topic, differences] : values) {
    drop_equal(differences);
    for (const auto& each : differences) differing[topic][each.first] = masks[topic][each.first];
  }
  return differing;
}

}  // namespace

Comparison compare(const TracedRun& a, const TracedRun& b, const Redactor& redactor) {
  const std::array jobs = {redactor.masked(a.job()), redactor.masked(b.job())};
  Comparison result{.setup = compare_setups({&a.job(), &b.job()}, jobs)};
  Differences& outcome = result.outcome;
  std::map<std::string, std::string> summaries;  // by likeness
  for (const int side : {0, 1}) {
    const Job& job = jobs[side];
    outcome["processes that used CUDA"][side].insert(std::to_string(job.processes.size()));
    for (const Process& process : job.processes) {
      outcome["exit"][side].insert(process.summary ? "normal" : "not normal, or the log is incomplete");
      for (const Occurrence& each : process.findings) {
        if (!process.stands(each)) continue;
        // Both sides get one wording for one cause, so that a changed address is no difference.
        const Finding& finding = each.record.finding;
        const std::string& summary =
            summaries.try_emplace(likeness(each.record), finding.summary).first->second;
        outcome[fmt::format("{} {}", report::name_of(finding.severity), each.record.id_name())][side].insert(
            summary);
      }
    }
  }
  drop_equal(outcome);

  result.calls_compared = a.has_calls() && b.has_calls() && filters_of(a.job()) == filters_of(b.job());
  if (result.calls_compared) result.divergences = compare_calls(a, b, redactor);
  return result;
}

}  // namespace cudatrace::tools
