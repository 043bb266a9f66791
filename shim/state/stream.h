// The work on one real stream, and how far the driver's counters and our markers say that it has got.
#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "state/counters.h"
#include "state/marker_memory.h"
#include "state/work.h"

namespace cudatrace::state {

struct Context;

enum class StreamId : std::uint64_t {};

// How a stream takes part in the default stream's implicit ordering.
enum class Ordering { legacy, blocking, non_blocking };

// A place in a stream: all that was queued there before `tick`.
struct StreamPoint {
  StreamId stream{};
  Tick tick = 0;

  bool operator==(const StreamPoint&) const = default;
};

// What is queued after `ended` waits for `event`.
struct EventWait {
  StreamPoint event;
  Tick ended = 0;
};

// Each thread that is inside a call on a stream holds a lane: a marker word that it alone counts up.
// Threads that share a stream can interleave their work and markers, and one word could not show that.
struct Marker {
  std::uint8_t lane = 0;
  std::uint32_t value = 0;
  bool early = false;  // a kernel that is launched early, and so can get past a fault
};

struct QueuedWork {
  QueuedWork(Work&& work, std::optional<Marker> marker, std::optional<Count> count = {})
      : work(std::move(work)), marker(marker), count(count) {}

  Work work;
  std::optional<Marker> marker;  // none if it has a count, or if it could not be queued
  std::optional<Count> count;

  // Whether anything will show that it has finished.
  bool is_followed() const { return marker || count; }
};

// A stream at one moment.
struct StreamView {
  StreamId id{};
  CUcontext context = nullptr;
  int device = 0;
  CUstream handle = nullptr;
  Ordering ordering = Ordering::non_blocking;
  std::vector<QueuedWork> unfinished;  // oldest first
  std::vector<Work> finished;          // the last few, oldest first
  std::vector<Work> unproven;          // finished, but nothing shows that it did so without a fault
  std::vector<Work> overlapped;        // finished by its counter, while dependent launches ran beside it
  std::vector<EventWait> waits;
  bool complete = true;  // false if work may be there that is not listed

  std::string name() const;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  static constexpr std::size_t kLanes = 16;

  // The work at which a stream has stayed while the host got far ahead.
  struct Standstill {
    Tick work = 0;  // as oldest_unfinished() gives it; 0 if the stream moves
    StackId place = StackId::none;
  };

  // A call that has begun on the stream.
  struct Opening {
    Tick began = 0;
    std::optional<Marker> marker;
    bool backlog = false;   // the GPU is far behind the host
    Standstill standstill;  // empty too when a marker is due all the same
  };

  Stream(std::shared_ptr<Context> context, CUstream handle, Ordering ordering,
         std::shared_ptr<MarkerWords> words);

  const std::shared_ptr<Context> context;
  const CUstream handle;  // CU_STREAM_LEGACY and CU_STREAM_PER_THREAD stand for the default streams
  const Ordering ordering;
  const StreamId id;
  std::atomic<bool> closed = false;  // destroyed, or its thread has ended; work may still be running

  // Each open() is followed by one commit() or cancel().
  Opening open();
  // In exchange for work with arguments, returns the buffer of some that has finished, if there is one.
  std::vector<std::byte> commit(const Opening& opening, Work&& work, std::optional<Marker> marker,
                                std::optional<Count> count = {});
  void cancel(const Opening& opening);
  // Between a launch that has succeeded and its commit(). Empty if it needs a marker.
  std::optional<Count> count_launch(const Opening& opening);

  CUdeviceptr address_of(Marker marker) const { return words_->address(marker.lane); }
  bool reached(Marker marker) const { return has_reached(words_->read(marker.lane), marker.value); }

  void add_wait(StreamPoint event);
  // The program has seen all that was queued before `tick` finish.
  void finished_before(Tick tick);

  // Notes what has finished by now.
  void refresh();
  // When the oldest unfinished work with a count or a marker, if only a withheld one, was queued; or 0.
  Tick oldest_unfinished();
  std::size_t unfinished_count();
  int open_calls();
  StreamView view();

 private:
  void release(const Opening& opening);
  Access access_after_call() const;
  void look_back(Access access);
  void catch_up();
  bool arrived(const QueuedWork& queued) const {
    return queued.count ? counters_.finished(*queued.count) : queued.marker && reached(*queued.marker);
  }
  void read_counters(Tick known_finished, Access access);
  Tick last_arrival() const;
  void give_up_counters();
  void retire(Tick known_finished);
  Tick finished_by_markers(Tick known_finished) const;
  void note_finished(Tick known_finished);
  void forget_oldest();
  const Work* first_followed() const;
  void look_for_standstill();
  Start start_of(const QueuedWork& queued) const;
  bool may_have_met_successor(const Work& work) const;
  void find_unproven(StreamView& view) const;

  const std::shared_ptr<MarkerWords> words_;  // null where markers are unavailable
  std::mutex mutex_;
  Counters counters_;  // whoever holds the first lane counts launches, without the lock
  Tick last_counted_ = 0;
  std::deque<QueuedWork> queue_;  // finished work for the history, then unfinished work
  std::size_t finished_ = 0;      // how many at the front have finished
  std::vector<std::vector<std::byte>> spare_arguments_;
  std::deque<EventWait> waits_;
  std::array<std::uint32_t, kLanes> lane_values_{};
  std::uint32_t busy_lanes_ = 0;
  int open_calls_ = 0;
  unsigned commits_ = 0;
  bool backlog_ = false;
  Tick last_front_ = 0;
  Standstill standstill_;
  unsigned withheld_ = 0;  // markers in a row
  Tick awaited_ = 0;       // the program has seen all that was queued before it finish
  Tick dropped_ = 0;       // when the last work was queued that had to be forgotten unfinished
};

}  // namespace cudatrace::state
