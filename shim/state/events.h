// Where each event was last recorded, as far as that is certain.
#pragma once

#include <optional>

#include "state/captures.h"

namespace cudatrace::state {

struct Recording {
  StackId stack = StackId::none;
  std::optional<Membership> capture;  // of its stream
};

// A recording is bracketed by these two, so that a wait which overlaps it learns nothing false.
void event_recording(CUevent event);
void event_recorded(CUevent event, std::optional<StreamPoint> point, std::optional<Recording> recording);
// For an event that something other than cuEventRecord will record, such as a graph.
void distrust_event(CUevent event);
void forget_event(CUevent event);

std::optional<StreamPoint> event_point(CUevent event);
std::optional<Recording> last_recording(CUevent event);

}  // namespace cudatrace::state
