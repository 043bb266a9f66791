#include "stack/backward.h"

#include <algorithm>
#include <ctime>
#include <span>

namespace cudatrace::stack {
namespace {

constexpr int kNextThreadState = 8;
constexpr int kMostThreads = 1024;
constexpr std::int64_t kPeriodMilliseconds = 100;
// Beyond this many, a busy bystander costs the backward() line rather than the program's speed.
constexpr int kSearchesPerPeriod = 16;

std::int64_t milliseconds_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

std::optional<std::uint64_t> calls_of(pthread_t thread) {
  const CallCounter counter = call_counter.load(std::memory_order_relaxed);
  return counter != nullptr ? counter(thread) : std::nullopt;
}

}  // namespace

depot::Id BackwardWaiter::frames(PythonFrames& python) {
  const std::int64_t now = milliseconds_now();
  const auto watched = std::span(watched_).first(watched_count_);
  const auto moved =
      std::ranges::find_if(watched, [](const Watched& one) { return calls_of(one.thread) != one.calls; });
  const bool stands = now < expiry_ && searcher_ == pthread_self() && threads_seen_ == threads_seen;
  if (stands && moved == watched.end()) return frames_;

  if (now >= period_end_) {
    period_end_ = now + kPeriodMilliseconds;
    searches_in_period_ = 0;
  }
  const bool only_bystanders = stands && !(waiter_is_watched_ && moved == watched.begin());
  if (only_bystanders && ++searches_in_period_ > kSearchesPerPeriod) return depot::nothing;
  search(python, now);
  return frames_;
}

void BackwardWaiter::search(PythonFrames& python, std::int64_t now) {
  searcher_ = pthread_self();
  threads_seen_ = threads_seen;
  expiry_ = now + kPeriodMilliseconds;
  frames_ = depot::nothing;
  waiter_is_watched_ = false;
  watched_count_ = 0;

  const Interpreter* interpreter = Interpreter::loaded();
  if (interpreter == nullptr || interpreter->is_finalizing() != 0 || interpreter->main_state() == 0) return;
  const Reader reader(Reader::Trust::may_vanish);
  int waiters = 0;
  Address state = interpreter->first_thread_state(interpreter->main_state());
  for (int i = 0; state != 0 && i < kMostThreads; ++i, state = reader.get(state + kNextThreadState)) {
    const auto thread = reader.get<pthread_t>(state + interpreter->layout.thread_id);
    if (thread == searcher_) continue;
    const std::optional<std::uint64_t> calls = calls_of(thread);
    const PythonFrames::OtherThread other = python.of_other_thread(interpreter->layout, state);
    const bool watch = other.has_frames && calls && watched_count_ < watched_.size();
    if (watch) watched_[watched_count_++] = {thread, *calls};
    if (!other.backward) continue;
    frames_ = ++waiters == 1 ? *other.backward : depot::nothing;
    waiter_is_watched_ = watch;
    if (watch) std::swap(watched_.front(), watched_[watched_count_ - 1]);
    if (!watch) expiry_ = now;  // nothing would tell us that it has moved on
  }
}

}  // namespace cudatrace::stack
