// Points in streams, by which the guard learns without waiting that the GPU is done with some memory.
#pragma once

#include "base/poll.h"
#include "state/context.h"

namespace cudatrace::instrument::guard {

// One of the program's streams, or the guard's own.
struct Queue {
  std::shared_ptr<state::Context> context;
  CUstream handle = nullptr;
  std::shared_ptr<state::Stream> stream;  // null for the guard's own
};

// The guard puts work in a stream only while it has one of these that is true. It is false while that work
// would go into a capture, or break one.
class Opening {
 public:
  explicit Opening(const Queue& queue);
  ~Opening();
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;

  explicit operator bool() const { return open_; }

 private:
  bool open_;
};

// Around a call that may put a stream into a capture. It waits briefly for the openings of other threads, and
// no more are given.
class CaptureMayBegin {
 public:
  CaptureMayBegin();
  ~CaptureMayBegin();
  CaptureMayBegin(const CaptureMayBegin&) = delete;
  CaptureMayBegin& operator=(const CaptureMayBegin&) = delete;
};

// Null if the program has not used it.
std::shared_ptr<state::Context> primary_context(int device);
// Empty if the handle is no stream's.
std::optional<Queue> queue_of(CUstream handle);
// It waits for none of the program's streams.
std::optional<Queue> own_queue(const std::shared_ptr<state::Context>& context);

class Fence : public std::enable_shared_from_this<Fence> {
 public:
  enum class State : std::uint8_t { pending, passed, failed };

  explicit Fence(Queue queue) : queue_(std::move(queue)) {}
  ~Fence();
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;

  // Puts it behind what the stream holds now or, during a capture, once that is over. A full stream makes
  // this wait, so call it outside every lock.
  void place();
  State state();
  // Makes what is queued in `queue` from now on come after it. False if that cannot be done.
  bool hold_back(const Queue& queue);
  // Whether work that is queued on `stream` from now on comes after it.
  bool precedes(const state::Stream* stream) const { return event_ != nullptr && is_on(stream); }
  bool is_on(const state::Stream* stream) const { return stream != nullptr && stream == queue_.stream.get(); }
  const Queue& queue() const { return queue_; }

 private:
  const Queue queue_;
  std::atomic<CUevent> event_ = nullptr;
  std::atomic<bool> too_late_ = false;  // its stream has been destroyed, and can only be watched
  std::atomic<State> state_ = State::pending;
};

using Fences = std::vector<std::shared_ptr<Fence>>;

bool all_passed(const Fences& fences);
// Whether they all passed in time.
bool await(const Fences& fences, Seconds limit);
// Places those that a capture held up. Call it outside every lock.
void place_postponed();

// Events die with their context, and the driver may crash on a dead one. So fences are left alone from before
// a call that may end a context until after it.
void pause_fences();
void resume_fences();

}  // namespace cudatrace::instrument::guard
