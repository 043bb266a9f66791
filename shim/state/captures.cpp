#include "state/captures.h"

#include <algorithm>
#include <mutex>

#include "base/per_process.h"
#include "base/poll.h"
#include "driver/errors.h"
#include "driver/scopes.h"

namespace cudatrace::state {
namespace {

struct Captures {
  std::mutex mutex;
  std::vector<Capture> list;
  std::atomic<std::size_t> count = 0;
  std::atomic<int> queries = 0;  // of ours, on the default stream
  std::atomic<int> endings = 0;
};

constinit PerProcess<Captures> captures;

}  // namespace

void add_capture(const Capture& capture) {
  {
    const std::lock_guard lock(captures->mutex);
    captures->list.push_back(capture);
    captures->count = captures->list.size();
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
  captures->count = list.size();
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

// A stream can join a capture through an event, so the driver has to be asked.
[[gnu::hot]] bool is_capturing(CUstream stream) {
  if (!any_capture() || stream == CU_STREAM_LEGACY) return false;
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
    const int result = CT_DRIVER(cuStreamQuery)(CU_STREAM_LEGACY);
    fault = driver::find_fault(result) != nullptr ? result : 0;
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
