#include "instrument/sync_mode.h"

#include <set>

#include <fmt/core.h>

#include "base/options.h"
#include "base/per_process.h"
#include "base/poll.h"
#include "diagnose/diagnose.h"
#include "evidence/fault_probe.h"
#include "report/report.h"
#include "state/context.h"
#include "state/thread.h"

namespace cudatrace::instrument {
namespace {

// Asking the driver for a fault costs more than most kernels take, and asking often slows a graph's replay.
// The first query still comes soon, because a driver that batches launches, as on WSL, submits them then.
constexpr std::chrono::microseconds kFirstQuery{500};
constexpr std::chrono::milliseconds kBetweenQueries{20};
// The driver spins too. On a virtual machine, waking from a sleep can take half a millisecond.
constexpr std::chrono::milliseconds kSpin{100};

struct Stalls {
  std::mutex mutex;
  std::set<StackId> places;  // a wait there ran out, so it is not tried again
  // Work that was not waited for, because it may be waiting for something that the program does later.
  std::vector<std::pair<std::weak_ptr<state::Stream>, state::Marker>> unfinished;
};

constinit PerProcess<Stalls> stalls;

bool is_selected(const Awaited& work) {
  const Options& chosen = options();
  if (work.launch == 0)
    return chosen.sync_kernels.empty() && chosen.sync_launches.holds(state::total_launches() + 1);
  if (!chosen.sync_launches.holds(work.launch)) return false;
  return chosen.sync_kernels.empty() ||
         (work.kernel != nullptr && chosen.sync_kernels.match(work.kernel->name));
}

// NCCL's kernels wait for peers that are launched, and for proxy work that is posted, only afterwards.
bool may_wait_for_program(const Awaited& work) {
  if (work.kind == WorkKind::wait || (work.kernel != nullptr && is_collective(work.kernel->name)))
    return true;
  const std::lock_guard lock(stalls->mutex);
  return stalls->places.contains(work.stack);
}

// Later work on any stream may be queued behind such work, through an event.
bool any_unfinished() {
  const std::lock_guard lock(stalls->mutex);
  std::erase_if(stalls->unfinished, [](const auto& each) {
    const auto stream = each.first.lock();
    return !stream || stream->context->fault_reported || stream->reached(each.second);
  });
  return !stalls->unfinished.empty();
}

void leave_unfinished(state::Stream& stream, state::Marker marker) {
  const std::lock_guard lock(stalls->mutex);
  auto& unfinished = stalls->unfinished;
  std::erase_if(unfinished, [&](const auto& each) { return each.first.lock().get() == &stream; });
  unfinished.emplace_back(stream.weak_from_this(), marker);
}

void give_up(const Awaited& work) {
  {
    const std::lock_guard lock(stalls->mutex);
    stalls->places.insert(work.stack);
  }
  report::publish({
      .id = FindingId::sync_gave_up,
      .severity = Severity::note,
      .summary = fmt::format("stopped waiting for {} after {} s, in case it waits for the program",
                             work.kernel != nullptr ? stack::short_name(work.kernel->name) : "the work",
                             options().sync_seconds),
      .fix = "Markers still follow it; raise CUDATRACE_SYNC_SECONDS if it is only slow.",
      .kernel = work.kernel != nullptr ? work.kernel->name : "",
      .stack = work.stack,
      .stack_label = "launched at",
  });
}

}  // namespace

void wait_for(state::Stream& stream, state::Marker marker, const Awaited& work) {
  const bool behind_other_work = any_unfinished();
  if (may_wait_for_program(work)) return leave_unfinished(stream, marker);
  if (behind_other_work || !is_selected(work)) return;

  int fault = 0;
  auto next_query = Clock::now() + kFirstQuery;
  const auto has_ended = [&] {
    if (stream.reached(marker)) return true;
    if (Clock::now() < next_query) return false;
    next_query = Clock::now() + kBetweenQueries;
    fault = evidence::ask_for_fault(stream.context->handle).value_or(0);
    return fault != 0;
  };
  const bool ended = poll_until(Seconds(options().sync_seconds), has_ended, kSpin);
  if (fault != 0) diagnose::report_fault(fault, nullptr);
  if (ended) return stream.refresh();
  leave_unfinished(stream, marker);
  give_up(work);
}

}  // namespace cudatrace::instrument
