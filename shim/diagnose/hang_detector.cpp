#include "diagnose/hang_detector.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "diagnose/diagnose.h"
#include "evidence/fault_probe.h"
#include "evidence/records.h"
#include "evidence/waits.h"
#include "report/report.h"
#include "state/context.h"
#include "state/startup.h"

namespace cudatrace::diagnose {
namespace {

using attribution::Running;
using Key = std::pair<std::uint64_t, std::uint64_t>;

// How long work may stand still before we ask whether a fault has stopped it.
constexpr double kSecondsBeforeAsking = 1;

Key key_of(const state::ThreadView& thread) { return {thread.id, thread.calls}; }
Key key_of(const Running& running) { return {running.queued->ended, running.node_index}; }

// Work whose markers were withheld shows no progress until the marker after it, so each piece gets its time.
double pieces_with(const Running& running, const std::vector<Running>& all) {
  return 1 + static_cast<double>(std::ranges::count_if(all, [&](const Running& each) {
           return each.stream == running.stream && each.queued->marker_withheld;
         }));
}

// Without a count or a marker, work may have finished long ago.
bool holds_work_up(const Running& running) {
  const auto& queue = running.stream->unfinished;
  return queue.size() > 1 && std::ranges::any_of(queue, &state::QueuedWork::is_followed);
}

// As by another stream's kernel on the same hardware queue.
bool is_held_back(const state::Work& work) { return work.start == state::Start::no; }

// Work that has not started is to blame only for want of any other.
void prefer_started(std::vector<Running>& stuck) {
  const auto held = [](const Running& each) { return is_held_back(*each.queued); };
  if (!std::ranges::all_of(stuck, held)) std::erase_if(stuck, held);
}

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
  std::map<int, std::uint64_t> polls;
  for (const state::ThreadView& thread : threads) {
    if ((polls[thread.id] = thread.polls) > polls_[thread.id]) last_polls_[thread.polled] = now_;
  }
  polls_ = std::move(polls);
  std::erase_if(last_polls_, [&](const auto& each) { return age(each.second) >= limit_ / 2; });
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
    const int fault = context->fault_reported ? 0 : evidence::ask_for_fault_unless_ending(*context);
    if (fault != 0) report_fault(fault, nullptr);
    return fault != 0;
  });
}

// A kernel that runs for ever is fine, for as long as nothing waits for it. The host's waits count first.
std::vector<Running> HangDetector::find_awaited(const std::vector<Running>& stuck,
                                                std::span<const state::StreamView> streams,
                                                const std::vector<state::ThreadView>& waiters) const {
  std::set<state::StreamId> awaited;
  for (const state::ThreadView& thread : waiters) awaited.insert(thread.awaited);
  // A program may poll its persistent kernel too, while it gets on with other work.
  for (const auto& [stream, time] : last_polls_) {
    if (age(last_progress_) >= limit_) awaited.insert(stream);
  }
  std::set<state::StreamId> in_the_way;
  bool all = false;
  for (const state::StreamId stream : awaited) {
    const std::set<state::StreamId> some = attribution::holding_up(stream, streams);
    in_the_way.insert(some.begin(), some.end());
    // If they have no work that can be running, the wait is for something that we cannot follow.
    all = all || (std::ranges::none_of(streams, [&](const auto& each) {
            return some.contains(each.id) && !each.unfinished.empty() &&
                   !is_held_back(each.unfinished.front().work);
          }));
  }
  std::vector<Running> found;
  std::ranges::copy_if(stuck, std::back_inserter(found),
                       [&](const Running& each) { return all || in_the_way.contains(each.stream->id); });
  // Work that is queued behind it waits too, unless the program gets on with something else.
  if (!found.empty() || !awaited.empty() || age(std::max(last_queued_, last_progress_)) < limit_)
    return found;
  std::ranges::copy_if(stuck, std::back_inserter(found), holds_work_up);
  return found;
}

// A suppression hides only the work that it names, so that is left out before the rest is judged.
bool HangDetector::is_suppressed(const Running& running) {
  if (suppressed_.contains(key_of(running))) return true;
  const Finding alone = explain::hang(explain::StuckWork{{evidence::record_of(running)}});
  if (!report::is_suppressed(alone)) return false;
  report::publish(alone);  // which counts it
  suppressed_.insert(key_of(running));
  return true;
}

// A place that has proved merely slow is reported again only if it takes twice as long.
bool HangDetector::is_usual(StackId place, double seconds) const {
  const auto known = ended_waits_.find(place);
  return known != ended_waits_.end() && seconds < 2 * known->second;
}

void HangDetector::begin(Episode episode) {
  episode.finding.repeat_key = std::to_string(state::next_tick());
  if (episode_) episode.finding.supersedes = {episode_->number};
  episode.number = report::publish(episode.finding);
  episode_ = std::move(episode);
}

void HangDetector::end_if_over() {
  if (!episode_ || (episode_->is_call ? calls_ : running_).contains(episode_->key)) return;
  const Finding& reported = episode_->finding;
  report::end_wait(
      episode_->number,
      {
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
  std::vector<Running> stuck = attribution::find_running(streams);
  const Ages before = running_;
  carry_over(running_, stuck, now_);
  if (running_ != before) last_progress_ = now_;
  if (const std::uint64_t queued = state::total_progress(); std::exchange(queued_, queued) != queued)
    last_queued_ = now_;
  end_if_over();

  const auto oldest_running =
      std::ranges::min_element(running_, {}, [](const auto& each) { return each.second; });
  const double standing = oldest_running != running_.end() ? age(oldest_running->second) : 0;
  if (standing >= (limit_ > 0 ? std::min(limit_, kSecondsBeforeAsking) : kSecondsBeforeAsking) && faulted())
    return;
  if (limit_ <= 0) return;

  std::erase_if(waiters, [&](const auto& each) { return age(calls_.at(key_of(each))) < limit_ / 2; });
  // A wait of the host's still counts while an episode that no thread waited for goes on.
  if (episode_ && (episode_->holds_up_host || waiters.empty())) return;
  std::erase_if(stuck, [&, all = stuck](const auto& each) {
    return age(running_.at(key_of(each))) < limit_ * pieces_with(each, all);
  });
  std::erase_if(suppressed_, [&](const Key& key) { return !running_.contains(key); });
  stuck = find_awaited(stuck, streams, waiters);
  prefer_started(stuck);
  std::erase_if(stuck, [&](const Running& each) { return is_suppressed(each); });
  if (episode_ && (stuck.empty() || std::ranges::any_of(stuck, [&](const Running& each) {
                     return key_of(each) == episode_->key;
                   })))
    return;
  if (!stuck.empty()) {
    const Running& first =
        *std::ranges::min_element(stuck, {}, [](const Running& each) { return each.queued->began; });
    const Clock::time_point since = running_.at(key_of(first));
    if (is_usual(first.work().stack, age(since))) return;
    return begin({key_of(first), false, !waiters.empty(), since, first.work().stack,
                  explain::hang(evidence::gather_stuck_work(stuck, streams, waiters, age(since)))});
  }
  for (const state::ThreadView& thread : waiters) {
    const Clock::time_point since = calls_.at(key_of(thread));
    // A long queue that keeps moving is no hang, and one that has just stopped is reported as such.
    const bool gpu_is_busy = !running_.empty() || age(last_progress_) < limit_;
    if (age(since) < limit_ || gpu_is_busy || is_usual(thread.stack, age(since))) continue;
    return begin({key_of(thread), true, true, since, thread.stack,
                  explain::hang(evidence::gather_stuck_call(thread, age(since)))});
  }
}

}  // namespace cudatrace::diagnose
