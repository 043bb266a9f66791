#include "instrument/guard_fence.h"

#include <algorithm>
#include <map>

#include "base/per_process.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "state/captures.h"

namespace cudatrace::instrument::guard {
namespace {

struct Postponed {
  std::shared_ptr<Fence> fence;
  pthread_t thread{};  // only it can name its per-thread stream
};

struct Shared {
  std::atomic<int> openings = 0;
  std::atomic<int> captures_beginning = 0;

  std::mutex events_mutex;
  int pauses = 0;

  std::mutex mutex;
  std::vector<Postponed> postponed;
  std::map<std::shared_ptr<state::Context>, CUstream> own_streams;
};

constinit PerProcess<Shared> shared;

bool is_open(const Queue& queue) {
  if (queue.context->ended) return false;
  if (!queue.stream) return true;
  if (queue.stream->closed || shared->captures_beginning != 0) return false;
  return queue.handle == CU_STREAM_LEGACY ? !state::any_capture() : !state::is_capturing(queue.handle);
}

}  // namespace

// Each of the two counts itself before it looks at the other, so one of them gives way.
Opening::Opening(const Queue& queue) {
  ++shared->openings;
  open_ = is_open(queue);
}

Opening::~Opening() { --shared->openings; }

CaptureMayBegin::CaptureMayBegin() {
  ++shared->captures_beginning;
  poll_until(Seconds(1), [] { return shared->openings == 0; });
}

CaptureMayBegin::~CaptureMayBegin() { --shared->captures_beginning; }

std::shared_ptr<state::Context> primary_context(int device) {
  for (const auto& each : state::all_contexts()) {
    if (each->primary && each->device == device) return each;
  }
  return nullptr;
}

std::optional<Queue> queue_of(CUstream handle) {
  state::Stream* stream = stream_for(handle);
  if (stream == nullptr) return std::nullopt;
  return Queue{stream->context, handle, stream->shared_from_this()};
}

std::optional<Queue> own_queue(const std::shared_ptr<state::Context>& context) {
  if (context->ended) return std::nullopt;
  const std::lock_guard lock(shared->mutex);
  std::erase_if(shared->own_streams, [](const auto& each) { return each.first->ended.load(); });
  CUstream& handle = shared->own_streams[context];
  if (handle == nullptr) {
    const driver::ContextScope scope(context->handle);
    if (CT_DRIVER(cuStreamCreate)(&handle, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return std::nullopt;
  }
  return Queue{context, handle};
}

Fence::~Fence() {
  const std::lock_guard lock(shared->events_mutex);
  if (event_ != nullptr && shared->pauses == 0 && !queue_.context->ended) CT_DRIVER(cuEventDestroy)(event_);
}

void Fence::place() {
  if (queue_.context->ended) return;
  if (queue_.stream && queue_.stream->closed) {
    too_late_ = true;
  } else if (const Opening opening(queue_); !opening) {
    const std::lock_guard lock(shared->mutex);
    shared->postponed.push_back({shared_from_this(), pthread_self()});
  } else {
    const driver::ContextScope scope(queue_.context->handle);
    CUevent event = nullptr;
    if (CT_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        CT_DRIVER(cuEventRecord)(event, queue_.handle) != CUDA_SUCCESS) {
      state_ = State::failed;
    }
    event_ = event;
  }
}

Fence::State Fence::state() {
  if (queue_.context->ended) return State::passed;
  if (too_late_ && queue_.stream->unfinished_count() == 0) return State::passed;
  if (event_ == nullptr || state_ != State::pending) return state_;
  const std::lock_guard lock(shared->events_mutex);
  if (shared->pauses != 0 || queue_.context->ended) return state_;
  const driver::RelaxedCapture relaxed;
  const CUresult result = CT_DRIVER(cuEventQuery)(event_);
  if (result != CUDA_ERROR_NOT_READY) state_ = result == CUDA_SUCCESS ? State::passed : State::failed;
  return state_;
}

bool Fence::hold_back(const Queue& queue) {
  if (precedes(queue.stream.get()) || state() == State::passed) return true;
  if (event_ == nullptr || queue.context != queue_.context) return false;
  const driver::ContextScope scope(queue.context->handle);
  return CT_DRIVER(cuStreamWaitEvent)(queue.handle, event_, 0) == CUDA_SUCCESS;
}

bool all_passed(const Fences& fences) {
  return std::ranges::all_of(fences, [](const auto& each) { return each->state() == Fence::State::passed; });
}

bool await(const Fences& fences, Seconds limit) {
  auto next = fences.begin();
  poll_until(limit, [&] {
    while (next != fences.end() && (*next)->state() != Fence::State::pending) ++next;
    return next == fences.end();
  });
  return all_passed(fences);
}

void place_postponed() {
  if (state::any_capture()) return;
  Fences due;
  {
    const std::lock_guard lock(shared->mutex);
    std::erase_if(shared->postponed, [&](const Postponed& each) {
      if (each.fence->queue().handle == CU_STREAM_PER_THREAD && each.thread != pthread_self()) return false;
      due.push_back(each.fence);
      return true;
    });
  }
  for (const auto& fence : due) fence->place();
}

void pause_fences() {
  const std::lock_guard lock(shared->events_mutex);
  ++shared->pauses;
}

void resume_fences() {
  const std::lock_guard lock(shared->events_mutex);
  --shared->pauses;
}

}  // namespace cudatrace::instrument::guard
