#include "checks/refused_load.h"

#include <map>
#include <mutex>

#include "base/per_process.h"
#include "base/poll.h"
#include "report/report.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

struct Refusal {
  Finding finding;
  Clock::time_point time;
  std::uint64_t works = 0;  // of the thread
  bool shown = false;
  FindingNumber number = FindingNumber::none;

  void show() {
    shown = true;
    number = report::publish(finding);
  }
};

struct Refusals {
  std::mutex mutex;
  std::map<int, Refusal> by_thread;
};

constinit PerProcess<Refusals> refusals;

}  // namespace

void postpone_refusal(Finding finding) {
  const state::Thread& thread = state::Thread::current();
  const std::lock_guard lock(refusals->mutex);
  refusals->by_thread[thread.id] = {std::move(finding), Clock::now(), thread.works};
}

void load_succeeded() {
  const state::Thread& thread = state::Thread::current();
  const std::lock_guard lock(refusals->mutex);
  const auto taken = refusals->by_thread.extract(thread.id);
  if (!taken || !taken.mapped().shown || taken.mapped().works != thread.works) return;
  report::publish_update({
      .id = taken.mapped().finding.id,
      .severity = Severity::note,
      .summary = "the program went on to load another image, which the driver accepted",
      .fix = "Nothing needs fixing if that image stands in for the one that was refused.",
      .stack = stack::capture(),
      .supersedes = {taken.mapped().number},
  });
}

bool report_own_refusal() {
  const std::lock_guard lock(refusals->mutex);
  const auto found = refusals->by_thread.find(state::Thread::current().id);
  if (found == refusals->by_thread.end() || found->second.shown) return false;
  found->second.show();
  return true;
}

void report_unretried_loads(double seconds) {
  const std::lock_guard lock(refusals->mutex);
  for (auto& [thread, refusal] : refusals->by_thread) {
    if (!refusal.shown && Clock::now() - refusal.time >= Seconds(seconds)) refusal.show();
  }
}

}  // namespace cudatrace::checks
