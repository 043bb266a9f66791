#include "document/causes.h"

#include <algorithm>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "log/flight_record.h"

namespace cudatrace::tools {
namespace {

// A log's claim beyond this is not believed.
constexpr int kMostRanks = 1 << 20;

bool is_hang(const Finding& finding) { return finding.id == FindingId::hang; }

bool is_diagnosed_error(const Finding& finding) {
  return finding.severity == Severity::error && !traits_of(finding.id).vague && !is_hang(finding);
}

template <typename Test>
const Occurrence* first_standing(const Process& process, Test test) {
  const auto found =
      std::find_if(process.findings.begin(), process.findings.end(), [&](const Occurrence& each) {
        return process.stands(each) && !each.is_over && test(each.record.finding);
      });
  return found == process.findings.end() ? nullptr : &*found;
}

int tier_of(const Group& group) {
  if (is_hang(group.finding()) && !group.first->is_over) return 2;
  if (group.finding().severity != Severity::error) return 3;
  return group.survived ? 1 : 0;
}

std::string describe_wait(const report::FindingRecord& hang) {
  const Finding& finding = hang.finding;
  const std::string place = place_of(hang);
  const std::string what = !finding.kernel.empty() ? " for " + stack::short_name(finding.kernel)
                           : finding.call          ? " in " + finding.call->name
                                                   : "";
  return fmt::format("waiting{}{}", what, place.empty() ? "" : " from " + place);
}

std::string describe_not_waiting(const Process& process) {
  const auto* error =
      first_standing(process, [](const Finding& each) { return each.severity == Severity::error; });
  if (error != nullptr) return fmt::format("failed with {}", error->record.id_name());
  if (process.summary) return "had exited";
  const auto calls = last_calls(process);
  if (calls.empty()) return "reported no wait: busy outside CUDA, or killed";
  if (!calls.back().code) return "reported no wait, and was last in " + calls.back().name;
  return fmt::format("reported no wait: busy outside CUDA after {}, or killed", calls.back().name);
}

// A rank's children inherit its rank. The one that hung, or else the first, speaks for it.
std::map<int, const Process*> speakers_of(const Job& job) {
  std::map<int, const Process*> speakers;
  for (const Process* process : job.in_order()) {
    if (!process->facts.rank) continue;
    const Process*& speaker = speakers[*process->facts.rank];
    if (speaker == nullptr || (!first_standing(*speaker, is_hang) && first_standing(*process, is_hang)))
      speaker = process;
  }
  return speakers;
}

}  // namespace

std::vector<Group> group_findings(const Job& job) {
  std::uint64_t last_rank_start = 0;
  for (const Process& process : job.processes) {
    if (process.facts.rank) last_rank_start = std::max(last_rank_start, process.wall_clock_ns(0));
  }
  std::map<std::string, Group> by_likeness;
  for (const Process* process : job.in_order()) {
    const Occurrence* diagnosed = first_standing(*process, is_diagnosed_error);
    for (const Occurrence& each : process->findings) {
      if (!process->stands(each)) continue;
      Group& group = by_likeness[likeness(each.record) + (each.is_over ? " over" : "")];
      if (group.first == nullptr || each.time_ns < group.first->time_ns) {
        group.first = &each;
        group.process = process;
      }
      if (group.processes.empty() || group.processes.back() != process) group.processes.push_back(process);
      const auto count = process->counts.find(each.record.number);
      group.count += count == process->counts.end() ? 1 : count->second;
      // A launcher that went on to start the ranks.
      group.survived |= !process->facts.rank && each.time_ns < last_rank_start;
      group.survived |= diagnosed != nullptr && each.time_ns < diagnosed->time_ns &&
                        !is_diagnosed_error(each.record.finding);
    }
  }
  std::vector<Group> groups;
  groups.reserve(by_likeness.size());
  for (auto& [key, group] : by_likeness) groups.push_back(std::move(group));
  const auto key = [](const Group& group) { return std::tuple(tier_of(group), group.first->time_ns); };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Group& a, const Group& b) { return key(a) < key(b); });
  return groups;
}

std::vector<RankState> rank_states(const Job& job) {
  const auto speakers = speakers_of(job);
  std::map<int, const report::FindingRecord*> hangs;
  std::map<std::uint64_t, std::size_t> launch_votes;
  int world_size = 0;
  for (const auto& [rank, process] : speakers) {
    world_size = std::clamp(process->facts.world_size.value_or(0), world_size, kMostRanks);
    const Occurrence* hang = first_standing(*process, is_hang);
    if (hang == nullptr) continue;
    hangs[rank] = &hang->record;
    if (const auto launch = hang->record.finding.launch) ++launch_votes[*launch];
  }
  if (hangs.empty() || (speakers.size() < 2 && world_size < 2)) return {};

  // Launch numbers tell ranks apart only in a job whose ranks mostly agree on them.
  const bool in_step = std::any_of(launch_votes.begin(), launch_votes.end(),
                                   [&](const auto& votes) { return votes.second * 2 > hangs.size(); });
  std::map<std::string, std::set<int>> ranks_by_state;
  for (const auto& [rank, process] : speakers) {
    const auto hang = hangs.find(rank);
    std::string state = hang == hangs.end() ? describe_not_waiting(*process) : describe_wait(*hang->second);
    if (hang != hangs.end() && in_step && hang->second->finding.launch) {
      state += fmt::format(", launch #{}", *hang->second->finding.launch);
    }
    ranks_by_state[state].insert(rank);
  }
  for (int rank = 0; rank < world_size; ++rank) {
    if (!speakers.contains(rank))
      ranks_by_state["has no log here: it never used CUDA, or its log was not given"].insert(rank);
  }

  std::vector<RankState> states;
  states.reserve(ranks_by_state.size());
  for (const auto& [state, ranks] : ranks_by_state) states.push_back({state, ranks});
  // Between equals, the rank that does not wait is the one that the others wait for.
  const auto key = [](const RankState& each) {
    return std::pair(each.ranks.size(), each.state.starts_with("waiting"));
  };
  std::stable_sort(states.begin(), states.end(),
                   [&](const auto& a, const auto& b) { return key(a) < key(b); });
  return states;
}

}  // namespace cudatrace::tools
