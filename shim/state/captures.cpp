#include "state/captures.h"

#include <algorithm>
#include <mutex>

#include "base/per_process.h"
#include "base/poll.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "state/unknown_work.h"

namespace cudatrace::state {
namespace {

struct Captures {
  std::mutex mutex;
  std::vector<Capture> list;
  std::atomic<std::size_t> count = 0;
  std::atomic<bool> to_graphics = false;
  std::atomic<int> queries = 0;  // of ours, on the default stream
  std::atomic<int> endings = 0;
};

constinit PerProcess<Captures> captures;

// Call with the mutex held.
void list_changed() {
  captures->count = captures->list.size();
  captures->to_graphics = std::ranges::any_of(captures->list, &Capture::to_graphics);
}

// The query is harmless, and fails in this way while any blocking stream is capturing.
bool unknown_capture_blocks_default_stream() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return unknown_calls_possible() &&
         CT_DRIVER(cuStreamIsCapturing)(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

}  // namespace

void add_capture(const Capture& capture) {
  {
    const std::lock_guard lock(captures->mutex);
    captures->list.push_back(capture);
    list_changed();
  }
  poll_until(Seconds(1), [] { return captures->queries == 0; });
}

void remove_capture(CUstream stream, int thread) {
  const std::lock_guard lock(captures->mutex);
  auto& list = captures->list;
  const auto found = std::find_if(list.rbegin(), list.rend(), [&](const Capture& each) {
    return each.stream == stream && (stream != CU_STREAM_PER_THREAD || each.thread == thread);
  });
  if (found != list.rend()) list.erase(std::prev(found.base()));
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

[[gnu::hot]] bool any_capture() { return captures->count != 0; }

// A stream can join a capture through an event, and an unknown function can begin one, so the driver has
// to be asked. It promises no answer about a capture to graphics.
[[gnu::hot]] bool is_capturing(CUstream stream) {
  if ((!any_capture() && !unknown_calls_possible()) || stream == CU_STREAM_LEGACY) return false;
  if (captures->to_graphics) return true;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CT_DRIVER(cuStreamIsCapturing)(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Any use of the default stream breaks the capture of a blocking stream, whatever the mode. So this
// gives way to captures, and a capture that is about to begin waits for it.
std::optional<int> ask_for_fault(CUcontext context) {
  std::optional<int> fault;
  ++captures->queries;
  if (!any_capture()) {
    const driver::ContextScope scope(context);
    const driver::RelaxedCapture relaxed;
    if (!unknown_capture_blocks_default_stream()) {
      const int result = CT_DRIVER(cuStreamQuery)(CU_STREAM_LEGACY);
      fault = driver::find_fault(result) != nullptr ? result : 0;
    }
  }
  --captures->queries;
  return fault;
}

void context_may_end() {
  ++captures->endings;
  poll_until(Seconds(1), [] { return captures->queries == 0; });
}

void context_call_returned() { --captures->endings; }

int ask_for_fault_unless_ending(const Context& context) {
  ++captures->queries;
  const bool alive = captures->endings == 0 && find_context(context.handle).get() == &context;
  const int fault = alive ? ask_for_fault(context.handle).value_or(0) : 0;
  --captures->queries;
  return fault;
}

}  // namespace cudatrace::state
