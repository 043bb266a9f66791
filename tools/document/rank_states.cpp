#include "document/rank_states.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "document/outcome.h"
#include "log/flight_record.h"

namespace cudatrace::tools {
namespace {

// A log's claim beyond this is not believed.
constexpr int kMostRanks = 1 << 20;

std::string describe_wait(const report::FindingRecord& hang) {
  const Finding& finding = hang.finding;
  const std::string place = place_of(hang);
  const std::string what = !finding.kernel.empty() ? " for " + stack::short_name(finding.kernel)
                           : finding.call          ? " in " + finding.call->name
                                                   : "";
  return fmt::format("waiting{}{}", what, place.empty() ? "" : " from " + place);
}

std::string describe_not_waiting(const Process& process) {
  const Occurrence* error = fatal_error(process);
  if (error != nullptr) return fmt::format("failed with {}", error->record.id_name());
  if (process.exception) return "raised " + process.exception->name;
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
    if (speaker == nullptr || (standing_hang(*speaker) == nullptr && standing_hang(*process) != nullptr))
      speaker = process;
  }
  return speakers;
}

}  // namespace

std::vector<RankState> rank_states(const Job& job) {
  const auto speakers = speakers_of(job);
  std::map<int, const report::FindingRecord*> hangs;
  std::map<std::uint64_t, std::size_t> launch_votes;
  int world_size = 0;
  for (const auto& [rank, process] : speakers) {
    world_size = std::clamp(process->facts.world_size.value_or(0), world_size, kMostRanks);
    const Occurrence* hang = standing_hang(*process);
    if (hang == nullptr) continue;
    hangs[rank] = &hang->record;
    if (const auto launch = hang->record.finding.launch) ++launch_votes[*launch];
  }
  if (hangs.empty() || (speakers.size() < 2 && world_size < 2)) return {};

  // Launch numbers tell ranks apart only in a job whose ranks mostly agree on them.
  const bool in_step =
      std::ranges::any_of(launch_votes, [&](const auto& votes) { return votes.second * 2 > hangs.size(); });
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
  std::ranges::stable_sort(states, {}, key);
  return states;
}

}  // namespace cudatrace::tools
