#include "instrument/hang_detector.h"

#include <algorithm>

#include <fmt/core.h>

#include "checks/gpu_fault.h"
#include "checks/hang.h"
#include "report/report.h"
#include "state/captures.h"
#include "state/context.h"
#include "state/startup.h"

namespace cudatrace::instrument {
namespace {

using Key = std::pair<std::uint64_t, std::uint64_t>;

// How long work may stand still before we ask whether a fault has stopped it.
constexpr double kSecondsBeforeAsking = 1;

Key key_of(const state::ThreadView& thread) { return {thread.id, thread.calls}; }
Key key_of(const checks::Running& running) { return {running.queued->ended, running.node_index}; }

// Keeps the time at which each key was first seen, and forgets those that are gone.
template <typename Item>
void carry_over(std::map<Key, Clock::time_point>& ages, const std::vector<Item>& items,
                Clock::time_point now) {
  std::map<Key, Clock::time_point> kept;
  for (const Item& item : items) {
    const auto known = ages.find(key_of(item));
    kept[key_of(item)] = known != ages.end() ? known->second : now;
  }
  ages = std::move(kept);
}

}  // namespace

// Returns the threads that are inside a call.
std::vector<state::ThreadView> HangDetector::look_at_threads() {
  std::vector<state::ThreadView> threads = state::all_threads();
  std::uint64_t polls = 0;
  for (const state::ThreadView& thread : threads) polls += thread.polls;
  if (std::exchange(polls_, polls) < polls) last_poll_ = now_;
  std::erase_if(threads, [](const state::ThreadView& thread) { return thread.call == nullptr; });
  carry_over(calls_, threads, now_);
  return threads;
}

// Returns nothing unless some stream stands where it stood at the last look.
std::vector<state::StreamView> HangDetector::look_at_streams() {
  std::vector<std::shared_ptr<state::Stream>> streams = state::all_streams();
  std::erase_if(streams, [](const auto& each) { return each->context->fault_reported.load(); });
  std::map<state::StreamId, state::Tick> oldest;
  bool stalled = false;
  for (const auto& stream : streams) {
    const state::Tick tick = stream->oldest_unfinished();
    if (tick == 0) continue;
    oldest[stream->id] = tick;
    stalled = stalled || (oldest_.contains(stream->id) && oldest_[stream->id] == tick);
  }
  if (oldest != oldest_) last_progress_ = now_;
  oldest_ = std::move(oldest);

  std::vector<state::StreamView> views;
  if (!stalled) return views;
  views.reserve(streams.size());
  for (const auto& stream : streams) views.push_back(stream->view());
  return views;
}

// Work that faulted stands still too. A thread inside the driver learns of that by itself, and may
// hold locks that a question of ours would wait for.
bool HangDetector::faulted() const {
  if (!calls_.empty() || state::exiting) return false;
  return std::ranges::any_of(state::all_contexts(), [](const auto& context) {
    const int fault = context->fault_reported ? 0 : state::ask_for_fault_unless_ending(*context);
    if (fault != 0) checks::report_fault(fault, nullptr);
    return fault != 0;
  });
}

// A place that has proved merely slow is reported again only if it takes twice as long.
bool HangDetector::is_usual(StackId place, double seconds) const {
  const auto known = ended_waits_.find(place);
  return known != ended_waits_.end() && seconds < 2 * known->second;
}

void HangDetector::begin(Episode episode) {
  episode.finding.repeat_key = std::to_string(state::next_tick());
  report::publish(episode.finding);
  episode_ = std::move(episode);
}

void HangDetector::end_if_over() {
  if (!episode_ || (episode_->is_call ? calls_ : running_).contains(episode_->key)) return;
  const Finding& reported = episode_->finding;
  report::publish_update({
      .id = reported.id,
      .severity = Severity::note,
      .summary = fmt::format("the wait{} ended after about {:.0f} s",
                             reported.kernel.empty() ? "" : " for " + stack::short_name(reported.kernel),
                             age(episode_->since)),
      .fix = "It was slow rather than stuck; raise CUDATRACE_HANG_SECONDS if that is normal here.",
      .kernel = reported.kernel,
      .launch = reported.launch,
      .repeat_key = reported.repeat_key,
  });
  if (episode_->place != StackId::none) ended_waits_[episode_->place] = age(episode_->since);
  episode_.reset();
}

void HangDetector::look() {
  // Time in which the process was stopped, as by Ctrl-Z or a debugger, is no wait of its own.
  const auto gap = Clock::now() - now_;
  now_ += gap;
  if (gap > std::chrono::seconds(5) && !episode_) {
    calls_.clear();
    running_.clear();
  }

  std::vector<state::ThreadView> waiters = look_at_threads();
  const std::vector<state::StreamView> streams = look_at_streams();
  std::vector<checks::Running> stuck = checks::find_running(streams);
  const Ages before = running_;
  carry_over(running_, stuck, now_);
  if (running_ != before) last_progress_ = now_;
  end_if_over();

  const auto oldest_running =
      std::ranges::min_element(running_, {}, [](const auto& each) { return each.second; });
  const double standing = oldest_running != running_.end() ? age(oldest_running->second) : 0;
  if (standing >= (limit_ > 0 ? std::min(limit_, kSecondsBeforeAsking) : kSecondsBeforeAsking) && faulted())
    return;
  if (episode_ || limit_ <= 0) return;

  std::erase_if(waiters, [&](const auto& each) { return age(calls_.at(key_of(each))) < limit_ / 2; });
  std::erase_if(stuck, [&](const auto& each) { return age(running_.at(key_of(each))) < limit_; });
  if (!stuck.empty()) {
    // A kernel that runs for ever is fine, for as long as nothing waits for it.
    const bool polled = age(last_poll_) < limit_ / 2 && age(last_progress_) >= limit_;
    const bool queue =
        std::ranges::any_of(stuck, [](const auto& each) { return each.stream->unfinished.size() > 1; });
    const StackId place = stuck.front().work().stack;
    if ((waiters.empty() && !polled && !queue) || is_usual(place, standing)) return;
    return begin({oldest_running->first, false, oldest_running->second, place,
                  checks::explain_stuck_work(stuck, streams, waiters, standing)});
  }
  for (const state::ThreadView& thread : waiters) {
    const Clock::time_point since = calls_.at(key_of(thread));
    // A long queue that keeps moving is no hang, and one that has just stopped is reported as such.
    const bool gpu_is_busy = !running_.empty() || age(last_progress_) < limit_;
    if (age(since) < limit_ || gpu_is_busy || is_usual(thread.stack, age(since))) continue;
    return begin({key_of(thread), true, since, thread.stack, checks::explain_stuck_call(thread, age(since))});
  }
}

}  // namespace cudatrace::instrument
