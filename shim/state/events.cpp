#include "state/events.h"

#include <unordered_map>

#include "base/per_process.h"

namespace cudatrace::state {
namespace {

struct Event {
  std::optional<StreamPoint> point;
  std::optional<Recording> last;
  int recording = 0;
  bool overlapped = false;  // two threads record it at once, so either may be the last
  bool distrusted = false;
};

struct Events {
  std::mutex mutex;
  std::unordered_map<CUevent, Event> by_handle;
};

constinit PerProcess<Events> events;

}  // namespace

void event_recording(CUevent event) {
  const std::lock_guard lock(events->mutex);
  Event& known = events->by_handle[event];
  known.overlapped = known.recording++ > 0;
  known.point.reset();
  known.last.reset();
}

void event_recorded(CUevent event, std::optional<StreamPoint> point, std::optional<Recording> recording) {
  const std::lock_guard lock(events->mutex);
  const auto found = events->by_handle.find(event);
  if (found == events->by_handle.end()) return;
  Event& known = found->second;
  --known.recording;
  if (known.overlapped) return;
  known.point = point;
  known.last = recording;
}

void distrust_event(CUevent event) {
  const std::lock_guard lock(events->mutex);
  events->by_handle[event].distrusted = true;
}

void forget_event(CUevent event) {
  const std::lock_guard lock(events->mutex);
  events->by_handle.erase(event);
}

std::optional<StreamPoint> event_point(CUevent event) {
  const std::lock_guard lock(events->mutex);
  const auto found = events->by_handle.find(event);
  if (found == events->by_handle.end() || found->second.distrusted) return std::nullopt;
  return found->second.point;
}

std::optional<Recording> last_recording(CUevent event) {
  const std::lock_guard lock(events->mutex);
  const auto found = events->by_handle.find(event);
  return found != events->by_handle.end() ? found->second.last : std::nullopt;
}

}  // namespace cudatrace::state
