#include "state/stream.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/core.h>

#include "base/prefetch.h"
#include "state/context.h"
#include "state/startup.h"

namespace cudatrace::state {
namespace {

constexpr std::size_t kHistory = 32;
constexpr std::size_t kMostWaits = 64;  // a forgotten wait costs only precision
// The driver itself blocks at about a thousand queued launches, so only unmarked work gets this far.
constexpr std::size_t kMostUnfinished = 4096;
// The GPU keeps taking the markers' cache line away, so reading it on every launch would cost.
constexpr unsigned kCommitsPerRead = 16;
constexpr std::size_t kBacklog = 24;
// A launch blocks at 1,022 entries in the queue, markers included. A stream that stands still gets under 80
// markers and then one in 32, which leaves the program over 910.
constexpr std::size_t kFarAhead = 64;
constexpr unsigned kMostWithheld = 31;
constexpr std::size_t kMostSpares = 2 * kCommitsPerRead;

}  // namespace

std::string StreamView::name() const {
  if (handle == CU_STREAM_LEGACY) return "default stream";
  if (handle == CU_STREAM_PER_THREAD) return "per-thread stream";
  return fmt::format("stream {}", static_cast<const void*>(handle));
}

Stream::Stream(std::shared_ptr<Context> context, CUstream handle, Ordering ordering,
               std::shared_ptr<MarkerWords> words)
    : context(std::move(context)),
      handle(handle),
      ordering(ordering),
      id(StreamId{next_tick()}),
      words_(std::move(words)) {}

[[gnu::hot]] Stream::Opening Stream::open() {
  const std::lock_guard lock(mutex_);
  ++open_calls_;
  // Most likely the place of this call's record.
  if (!queue_.empty())
    prefetch_for_writing(reinterpret_cast<std::uintptr_t>(&queue_.back() + 1), sizeof(QueuedWork));
  Opening opening{.began = next_tick(), .backlog = backlog_};
  if (withheld_ < kMostWithheld) opening.standstill = standstill_;
  if (const auto lane = static_cast<std::size_t>(std::countr_one(busy_lanes_)); words_ && lane < kLanes) {
    busy_lanes_ |= 1U << lane;
    opening.marker = Marker{static_cast<std::uint8_t>(lane), ++lane_values_[lane]};
  }
  return opening;
}

void Stream::release(const Opening& opening) {
  --open_calls_;
  if (opening.marker) busy_lanes_ &= ~(1U << opening.marker->lane);
}

void Stream::cancel(const Opening& opening) {
  const std::lock_guard lock(mutex_);
  release(opening);
}

// A context that ends during the exit is not forgotten, and the next one may have its handle.
[[gnu::hot]] std::optional<Count> Stream::count_launch(const Opening& opening) {
  if (!context->has_counters || !opening.marker || opening.marker->lane != 0 || exiting) return std::nullopt;
  const auto count = counters_.last_launch(context->stream_layout, context->handle, handle);
  if (counters_.stood_still()) context->distrust_counters("a launch did not raise the driver's count");
  return count;
}

[[gnu::hot]] std::vector<std::byte> Stream::commit(const Opening& opening, Work&& work,
                                                   std::optional<Marker> marker, std::optional<Count> count) {
  const std::lock_guard lock(mutex_);
  release(opening);
  work.began = opening.began;
  work.ended = next_tick();
  std::vector<std::byte> spare;
  if (!work.arguments.empty() && !spare_arguments_.empty()) {
    spare = std::move(spare_arguments_.back());
    spare_arguments_.pop_back();
  }
  withheld_ = work.marker_withheld ? withheld_ + 1 : 0;
  if (count) {
    counters_.expect(*count);
    last_counted_ = work.ended;
  }
  queue_.emplace_back(std::move(work), marker, count);
  if (++commits_ % kCommitsPerRead == 0) [[unlikely]]
    look_back(count || marker ? access_after_call() : Access::careful);
  return spare;
}

[[gnu::noinline]] void Stream::look_back(Access access) {
  read_counters(0, access);
  retire(0);
  look_for_standstill();
}

void Stream::add_wait(StreamPoint event) {
  const std::lock_guard lock(mutex_);
  if (waits_.size() == kMostWaits) waits_.pop_front();
  waits_.push_back({event, next_tick()});
}

void Stream::finished_before(Tick tick) {
  const std::lock_guard lock(mutex_);
  awaited_ = std::max(awaited_, tick);
  if (!context->ended) read_counters(tick, access_after_call());
  retire(tick);
}

// For a thread whose call on the context has just succeeded. A closed stream's slots may have been freed.
Access Stream::access_after_call() const { return closed || exiting ? Access::careful : Access::direct; }

// The second reading holds the counters against what had arrived behind them by the first.
void Stream::catch_up() {
  read_counters(0, Access::careful);
  if (last_counted_ != 0) read_counters(last_arrival(), Access::careful);
  retire(0);
}

Tick Stream::last_arrival() const {
  for (std::size_t i = queue_.size(); i-- > finished_;) {
    if (arrived(queue_[i])) return queue_[i].work.began;
  }
  return 0;
}

[[gnu::hot]] void Stream::read_counters(Tick known_finished, Access access) {
  if (last_counted_ == 0) return;
  if (context->has_counters && !counters_.look(access) && !context->ended)
    context->distrust_counters("a counter of the driver's had a value that it cannot have");
  for (std::size_t i = finished_; i < queue_.size() && queue_[i].work.ended < known_finished; ++i) {
    if (queue_[i].count && !arrived(queue_[i]) && !context->ended)
      context->distrust_counters("a counter of the driver's did not show work that had finished");
  }
  if (!context->has_counters) give_up_counters();
}

// What the counters have shown as finished is in doubt too, until a marker or a wait has passed it.
[[gnu::cold]] void Stream::give_up_counters() {
  for (QueuedWork& each : queue_) each.count.reset();
  if (last_counted_ > awaited_) dropped_ = std::max(dropped_, last_counted_);
  last_counted_ = 0;
}

[[gnu::hot]] void Stream::retire(Tick known_finished) {
  note_finished(finished_by_markers(known_finished));
  forget_oldest();
  backlog_ = queue_.size() - finished_ > kBacklog;
}

// A count or a marker shows that all has finished which had been queued when its own work began.
[[gnu::hot]] Tick Stream::finished_by_markers(Tick known_finished) const {
  for (std::size_t i = finished_; i < queue_.size(); ++i) {
    const QueuedWork& each = queue_[i];
    if (arrived(each)) {
      known_finished = std::max(known_finished, each.work.began);
    } else if (each.is_followed() && each.work.ended > known_finished) {
      break;
    }
  }
  return known_finished;
}

[[gnu::hot]] void Stream::note_finished(Tick known_finished) {
  std::size_t end = finished_;
  while (end < queue_.size() && (queue_[end].work.ended < known_finished || arrived(queue_[end]))) ++end;
  if (dropped_ < known_finished) dropped_ = 0;
  for (const Tick now = finished_ < end ? next_tick() : 0; finished_ < end; ++finished_) {
    Work& work = queue_[finished_].work;
    work.seen_finished = now;
    if (work.ticket != flight::Ticket::none) flight::work_finished(work.ticket);
  }
}

// Keeps the unfinished work and the history within their bounds.
[[gnu::hot]] void Stream::forget_oldest() {
  for (; queue_.size() - finished_ > kMostUnfinished; ++finished_) dropped_ = queue_[finished_].work.ended;
  for (; finished_ > kHistory; --finished_) {
    std::vector<std::byte>& arguments = queue_.front().work.arguments;
    if (!arguments.empty() && spare_arguments_.size() < kMostSpares)
      spare_arguments_.push_back(std::move(arguments));
    queue_.pop_front();
  }
}

const Work* Stream::first_followed() const {
  for (std::size_t i = finished_; i < queue_.size(); ++i) {
    if (queue_[i].is_followed() || queue_[i].work.marker_withheld) return &queue_[i].work;
  }
  return nullptr;
}

[[gnu::hot]] void Stream::look_for_standstill() {
  const Work* front = backlog_ && words_ ? first_followed() : nullptr;
  const Tick now = front != nullptr ? front->ended : 0;
  const bool stands = std::exchange(last_front_, now) == now && queue_.size() - finished_ >= kFarAhead;
  standstill_ = front != nullptr && stands ? Standstill{now, front->stack} : Standstill{};
}

void Stream::refresh() {
  const std::lock_guard lock(mutex_);
  catch_up();
}

Tick Stream::oldest_unfinished() {
  const std::lock_guard lock(mutex_);
  catch_up();
  const Work* front = first_followed();
  return front != nullptr ? front->ended : 0;
}

std::size_t Stream::unfinished_count() {
  const std::lock_guard lock(mutex_);
  catch_up();
  return queue_.size() - finished_;
}

int Stream::open_calls() {
  const std::lock_guard lock(mutex_);
  return open_calls_;
}

// Whether the launch right behind `work` may have been a dependent one. Among threads, several may be that.
bool Stream::may_have_met_successor(const Work& work) const {
  Tick next_ended = UINT64_MAX;
  for (const QueuedWork& each : queue_) {
    if (each.work.began > next_ended) continue;
    if (each.work.overlaps && each.work.ended > work.began && &each.work != &work) return true;
    if (each.work.began > work.ended) next_ended = std::min(next_ended, each.work.ended);
  }
  return false;
}

// A stream write and an ordinary launch wait for every multiprocessor, so either clears what came before.
void Stream::find_unproven(StreamView& view) const {
  Tick cleared = awaited_;
  for (std::size_t i = queue_.size(); i-- > 0;) {
    const auto& [work, marker, count] = queue_[i];
    if (!arrived(queue_[i])) continue;
    const bool proven = count
                            ? !work.overlaps && !may_have_met_successor(work)
                            : !marker->early || has_reached(words_->read_proof(marker->lane), marker->value);
    if (proven || !work.overlaps) cleared = std::max(cleared, work.began);
    if (proven || work.ended < cleared) continue;
    if (count) {
      view.overlapped.push_back(work);
      continue;
    }
    view.unproven.push_back(work);
    // The run of such launches may go back further than the history does.
    if (work.overlaps && finished_ == kHistory && i == 0) view.complete = false;
  }
}

Start Stream::start_of(const QueuedWork& queued) const {
  if (!queued.count) return Start::unknown;
  if (counters_.started(*queued.count)) return Start::yes;
  return queued.count->own ? Start::no : Start::unknown;
}

StreamView Stream::view() {
  const std::lock_guard lock(mutex_);
  catch_up();
  StreamView view{id, context->handle, context->device, handle, ordering};
  for (std::size_t i = 0; i < queue_.size(); ++i) {
    const QueuedWork& each = queue_[i];
    if (i >= finished_ && !arrived(each)) {
      view.unfinished.emplace_back(each).work.start = start_of(each);
    } else if (dropped_ == 0) {
      view.finished.push_back(each.work);
    }
  }
  view.waits.assign(waits_.begin(), waits_.end());
  view.complete = open_calls_ == 0 && dropped_ == 0;
  find_unproven(view);
  return view;
}

}  // namespace cudatrace::state
