#include "state/captures.h"

#include <algorithm>
#include <mutex>

#include "base/per_process.h"
#include "driver/driver.h"
#include "state/graphs.h"
#include "state/objects.h"
#include "state/thread.h"

namespace cudatrace::state {
namespace {

struct Captures {
  std::mutex mutex;
  std::vector<Capture> list;
  Capture last_ended;
  std::atomic<bool> to_graphics = false;
};

constinit PerProcess<Captures> captures;

// Call with the mutex held.
void list_changed() {
  open_captures = captures->list.size();
  captures->to_graphics = std::ranges::any_of(captures->list, &Capture::to_graphics);
}

// Each thread has its own per-thread stream.
bool is_of(const auto& capture_or_fork, CUstream stream, int thread) {
  return capture_or_fork.stream == stream &&
         (stream != CU_STREAM_PER_THREAD || capture_or_fork.thread == thread);
}

// Call these two with the mutex held.
Capture* begun_on(CUstream stream, int thread) {
  auto& list = captures->list;
  const auto found =
      std::ranges::find_if(list, [&](const Capture& each) { return is_of(each, stream, thread); });
  return found != list.end() ? &*found : nullptr;
}

std::pair<Capture*, Fork*> forked_as(CUstream stream, int thread) {
  for (Capture& capture : captures->list) {
    for (Fork& fork : capture.forks) {
      if (is_of(fork, stream, thread) && !fork.last_front) return {&capture, &fork};
    }
  }
  return {};
}

}  // namespace

void add_capture(const Capture& capture) {
  const std::lock_guard lock(captures->mutex);
  captures->list.push_back(capture);
  list_changed();
}

void remove_capture(CUstream stream, int thread) {
  const std::lock_guard lock(captures->mutex);
  auto& list = captures->list;
  const auto found = std::find_if(list.rbegin(), list.rend(),
                                  [&](const Capture& each) { return is_of(each, stream, thread); });
  if (found == list.rend()) return;
  captures->last_ended = std::move(*found);
  list.erase(std::prev(found.base()));
  list_changed();
}

void remove_captures_of(CUcontext context) {
  const std::lock_guard lock(captures->mutex);
  std::erase_if(captures->list, [&](const Capture& each) {
    // The calling thread may have had another context than the stream's.
    return each.stream == CU_STREAM_PER_THREAD ? each.context == context
                                               : has_ended(driver::Object::stream, each.stream);
  });
  list_changed();
}

std::vector<Capture> all_captures() {
  const std::lock_guard lock(captures->mutex);
  return captures->list;
}

void blame_for_capture(Tick began, FindingNumber finding) {
  const std::lock_guard lock(captures->mutex);
  const auto found = std::ranges::find(captures->list, began, &Capture::began);
  if (found != captures->list.end()) found->broken_by = finding;
}

FindingNumber what_ended_capture(CUstream stream) {
  const std::lock_guard lock(captures->mutex);
  return captures->last_ended.stream == stream ? captures->last_ended.broken_by : FindingNumber::none;
}

void add_fork(Tick began, CUstream stream, StackId stack) {
  const int thread = Thread::current().id;
  const std::lock_guard lock(captures->mutex);
  const auto found = std::ranges::find(captures->list, began, &Capture::began);
  if (found != captures->list.end()) found->forks.push_back({stream, thread, stack});
}

void close_fork(CUstream stream) {
  if (!membership_of(stream) || has_ended(driver::Object::stream, stream)) return;
  std::vector<CUgraphNode> front = capture_front(stream);
  const std::lock_guard lock(captures->mutex);
  if (Fork* fork = forked_as(stream, 0).second) fork->last_front = std::move(front);
}

std::vector<Fork> forks_of(CUstream origin) {
  const int thread = Thread::current().id;
  const std::lock_guard lock(captures->mutex);
  const Capture* capture = begun_on(origin, thread);
  std::vector<Fork> forks = capture != nullptr ? capture->forks : std::vector<Fork>();
  std::erase_if(forks, [&](const Fork& each) {
    return !each.last_front &&
           (!is_of(each, each.stream, thread) || has_ended(driver::Object::stream, each.stream));
  });
  return forks;
}

void set_loose_ends(CUstream origin, std::vector<LooseEnd> ends) {
  const int thread = Thread::current().id;
  const std::lock_guard lock(captures->mutex);
  if (Capture* capture = begun_on(origin, thread)) capture->loose_ends = std::move(ends);
}

std::optional<Membership> membership_of(CUstream stream) {
  const int thread = Thread::current().id;
  const std::lock_guard lock(captures->mutex);
  if (const Capture* capture = begun_on(stream, thread)) return Membership{capture->began, capture->stack};
  const auto [capture, fork] = forked_as(stream, thread);
  if (fork == nullptr) return std::nullopt;
  return Membership{capture->began, capture->stack, fork->stack};
}

// A stream can join a capture through an event, and an unknown function can begin one, so the driver has
// to be asked. It promises no answer about a capture to graphics.
bool is_capturing_by_driver(CUstream stream) {
  if (captures->to_graphics) return true;
  if (has_ended(driver::Object::stream, stream)) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CT_DRIVER(cuStreamIsCapturing)(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace cudatrace::state
