#include "log/job.h"

#include <algorithm>
#include <climits>

#include <fmt/core.h>

#include "base/text.h"
#include "report/fields.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

// "0-2, 5".
std::string describe_ranges(const std::set<int>& numbers) {
  constexpr std::size_t kRangesShown = 12;
  std::vector<std::string> ranges;
  for (auto at = numbers.begin(); at != numbers.end();) {
    if (ranges.size() == kRangesShown) {
      return fmt::format("{} and {} more", join(ranges, ", "), std::distance(at, numbers.end()));
    }
    const int first = *at;
    int last = first;
    for (++at; at != numbers.end() && *at - 1 == last; ++at) last = *at;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(ranges, ", ");
}

}  // namespace

std::string Process::name() const {
  return facts.rank ? fmt::format("rank {}", *facts.rank) : fmt::format("process {}", pid);
}

bool Process::trace_was_capped() const {
  return totals ? totals->unlisted > 0 : std::ranges::any_of(messages, [](const std::string& each) {
    return contains(each, "TRACE_MAX_SIZE");
  });
}

bool Job::succeeded() const {
  return !runs.empty() && std::ranges::all_of(runs, [](const auto& run) { return run.exit_code == 0; });
}

std::string describe_losses(const Job& job) {
  const Losses& losses = job.losses;
  std::vector<std::string> parts;
  if (losses.records > 0) {
    const std::string reasons = join({losses.reasons.begin(), losses.reasons.end()}, "; ");
    parts.push_back(fmt::format("at least {} lost ({})",
                                counted(losses.records, "record was", "records were"),
                                reasons.empty() ? "a part of a log is missing" : report::printable(reasons)));
  }
  if (losses.files > 0)
    parts.push_back(counted(losses.files, "file that may be a log is", "files that may be logs are") +
                    " empty or unreadable");
  if (job.damaged_lines > 0)
    parts.push_back(counted(job.damaged_lines, "line") + " of the logs cut off or damaged");
  return join(parts, "; ");
}

void warn_of_gaps(const Job& job) {
  if (!job.is_whole()) fmt::print(stderr, "cudatrace: the logs are incomplete: {}\n", describe_losses(job));
  if (std::ranges::any_of(job.processes, &Process::trace_was_capped))
    fmt::print(stderr, "cudatrace: a trace reached --trace-max-size, so its later calls are missing here\n");
}

std::vector<const Process*> Job::in_order() const {
  std::vector<const Process*> ordered;
  ordered.reserve(processes.size());
  for (const Process& process : processes) ordered.push_back(&process);
  const auto key = [](const Process* each) {
    return std::pair(each->facts.rank.value_or(INT_MAX), each->facts.started_us);
  };
  std::ranges::stable_sort(ordered, {}, key);
  return ordered;
}

std::string place_of(const report::FindingRecord& record) {
  const Frame* own = record.stack.own_frame();
  return own == nullptr ? "" : stack::place(*own);
}

std::string likeness(const report::FindingRecord& record) {
  const Finding& finding = record.finding;
  return fmt::format("{} {} {} {} {} {}", record.id_name(), report::name_of(finding.severity),
                     place_of(record), finding.call ? finding.call->code : 0, finding.kernel,
                     without_numbers(finding.summary));
}

std::string describe_ranks(const std::set<int>& ranks) {
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", describe_ranges(ranks));
}

std::string describe(const std::vector<const Process*>& processes) {
  if (processes.size() == 1) return processes.front()->name();
  std::set<int> ranks;
  for (const Process* process : processes) {
    if (!process->facts.rank) return counted(processes.size(), "process", "processes");
    ranks.insert(*process->facts.rank);
  }
  return describe_ranks(ranks);
}

}  // namespace cudatrace::tools
