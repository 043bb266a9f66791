#include "state/captures.h"

#include <algorithm>
#include <mutex>

#include "base/per_process.h"
#include "driver/driver.h"
#include "state/unknown_work.h"

namespace cudatrace::state {
namespace {

struct Captures {
  std::mutex mutex;
  std::vector<Capture> list;
  std::atomic<std::size_t> count = 0;
  std::atomic<bool> to_graphics = false;
};

constinit PerProcess<Captures> captures;

// Call with the mutex held.
void list_changed() {
  captures->count = captures->list.size();
  captures->to_graphics = std::ranges::any_of(captures->list, &Capture::to_graphics);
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

}  // namespace cudatrace::state
