// What a wait that has gone on too long is waiting for.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/events.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostWaiters = 4;
constexpr std::size_t kFullQueue = 500;  // a launch blocks at 1,022 entries

std::string format_seconds(double seconds) { return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 1 : 0); }

std::string advice_for(const Work& work) {
  const std::string& place = work.site().place;
  if (work.kind == WorkKind::wait)
    return fmt::format("Check what should release the wait queued at {}.", place);
  if (is_collective(work.code.name)) {
    return fmt::format(
        "Check that every rank reaches the collective at {}; if they do, run `cudatrace doctor` to test "
        "the links between GPUs.",
        place);
  }
  return fmt::format(
      "Look for a loop or barrier that never ends in the kernel launched at {}, or raise "
      "CUDATRACE_HANG_SECONDS if it is just slow.",
      place);
}

void add_backlog(Finding& finding, const Backlog& backlog) {
  const Work& first = backlog.first;
  finding.details.push_back(
      {"unfinished", fmt::format("{} more on {}, first {} at {}", format_count(backlog.count), first.stream,
                                 name_of(first), first.site().place)});
  if (backlog.count < kFullQueue || !backlog.has_markers) return;
  finding.details.push_back(
      {"queue",
       "markers take room in the driver's launch queue, so if this work waits for the host to get "
       "past these launches, run with CUDATRACE_ATTRIBUTION=off"});
}

struct CacheVerdict {
  std::string state;
  std::string fix;
};

CacheVerdict judge(const JitCache& cache) {
  if (cache.folder.empty())
    return {"off (CUDA_CACHE_DISABLE=1), so every run compiles again", "Unset CUDA_CACHE_DISABLE"};
  if (!cache.writable)
    return {cache.folder + " is unwritable, so every run compiles again",
            "Point CUDA_CACHE_PATH at a writable folder"};
  const std::string size = fmt::format("{} of {}", format_bytes(cache.used), format_bytes(cache.limit));
  if (cache.used >= cache.limit - cache.limit / 10)
    return {fmt::format("{} is full ({}), so later runs may compile again", cache.folder, size),
            "Raise CUDA_CACHE_MAXSIZE"};
  return {fmt::format("{} has room ({}), so the next run should be quick", cache.folder, size),
          "Wait for it"};
}

Finding slow_jit(const StuckCall& evidence, const CacheVerdict& cache) {
  const std::string_view file = file_name(evidence.compiling);
  return {
      .id = FindingId::slow_jit,
      .severity = Severity::warning,
      .summary = fmt::format("{} has taken {} so far, most likely because the driver is compiling PTX{}{}",
                             evidence.waiter.call, format_seconds(evidence.seconds),
                             file.empty() ? "" : " from ", file),
      .fix = fmt::format("{}, or build {} with machine code for this GPU.", cache.fix,
                         file.empty() ? "the library" : file),
      .module = evidence.compiling,
      .details = {{"JIT cache", cache.state}},
      .stack = evidence.waiter.site.stack,
  };
}

}  // namespace

Finding hang(const StuckWork& evidence) {
  const Work& first = evidence.stuck.front();
  Finding finding{
      FindingId::hang, Severity::warning,
      fmt::format("{} has not finished after {}", name_of(first), format_seconds(evidence.seconds)),
      advice_for(first)};
  set_culprit(finding, first);
  if (const std::size_t others = evidence.stuck.size() - 1; others != 0) {
    finding.summary +=
        fmt::format(", nor {} other work, any of which may be the cause",
                    others == 1 ? "has one piece of" : fmt::format("have {} pieces of", others));
    finding.certainty = Certainty::suspects;
    finding.certainty_reason = "these may all be running";
    std::vector<const Work*> works;
    works.reserve(evidence.stuck.size());
    for (const Work& each : evidence.stuck) works.push_back(&each);
    set_suspects(finding, works);
  }
  for (const Backlog& backlog : evidence.backlogs) add_backlog(finding, backlog);
  for (const Waiter& waiter :
       std::span(evidence.waiters).first(std::min(evidence.waiters.size(), kMostWaiters)))
    finding.related.push_back(
        {"waiting", waiter.site.stack, fmt::format("thread {}, in {}", waiter.thread, waiter.call)});
  return finding;
}

Finding hang(const StuckCall& evidence) {
  if (evidence.cache) return slow_jit(evidence, judge(*evidence.cache));
  return {
      .id = FindingId::hang,
      .severity = Severity::warning,
      .summary = fmt::format("{} on thread {} has not returned after {}", evidence.waiter.call,
                             evidence.waiter.thread, format_seconds(evidence.seconds)),
      .fix = evidence.blind ? "Run again without CUDATRACE_ATTRIBUTION=off to see which kernel it waits for."
                            : "No GPU work that cudatrace saw is holding it up, so check the driver with "
                              "`cudatrace doctor`.",
      .stack = evidence.waiter.site.stack,
  };
}

}  // namespace cudatrace::explain
