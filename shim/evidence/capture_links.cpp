#include "evidence/capture_links.h"

#include <algorithm>

#include "base/text.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "state/events.h"
#include "state/graphs.h"
#include "state/objects.h"

namespace cudatrace::evidence {
namespace {

using driver::Object;

bool has_successor(CUgraphNode node) {
  std::size_t count = 0;
  return CT_DRIVER(cuGraphNodeGetDependentNodes)(node, nullptr, nullptr, &count) != CUDA_SUCCESS ||
         count != 0;
}

state::LooseEnd loose_end(const state::Fork& fork, CUgraphNode node) {
  const state::NodeOrigin origin = state::origin_of(node);
  const bool named = !state::has_ended(Object::kernel, origin.function);
  return {fork.stream, fork.stack, origin.call, named ? state::kernel_of(origin.function) : nullptr,
          origin.stack};
}

state::Tick add_recording(Refusal& refusal) {
  const std::vector<state::Capture> captures = state::all_captures();
  auto& listed = refusal.earlier.capture.recording;
  // Of two events, the captured one.
  for (const explain::Handle& each : refusal.earlier.handles) {
    const auto recording = each.kind == Object::event && each.fate == driver::Fate::alive
                               ? state::last_recording(reinterpret_cast<CUevent>(each.value))
                               : std::nullopt;
    if (!recording) continue;
    listed = {{recording->stack}};
    if (!recording->capture) continue;
    listed->captured = true;
    listed->capture = {recording->capture->stack};
    listed->capture_ended =
        std::ranges::count(captures, recording->capture->began, &state::Capture::began) == 0;
    return recording->capture->began;
  }
  return 0;
}

void add_unjoined(Refusal& refusal, state::Tick began) {
  for (const state::Capture& capture : state::all_captures()) {
    if (capture.began != began) continue;
    for (const state::LooseEnd& end : capture.loose_ends) {
      refusal.earlier.capture.unjoined.push_back({{end.forked},
                                                  reinterpret_cast<std::uintptr_t>(end.stream),
                                                  end.kernel != nullptr ? end.kernel->name : end.call,
                                                  end.kernel != nullptr,
                                                  {end.queued}});
      if (end.kernel != nullptr && refusal.kernel.empty()) refusal.kernel = end.kernel->name;
    }
  }
}

// The innermost destructor, other than a smart pointer's or a container's.
void add_destructor(Refusal& refusal) {
  explain::CaptureLinks& links = refusal.earlier.capture;
  for (const Frame& frame : stack::resolve_symbols(refusal.site.stack)) {
    const bool destructor = frame.python
                                ? frame.function.ends_with("__del__")
                                : contains(frame.function, "::~") && !frame.function.starts_with("std::");
    if (destructor && links.destructor.empty()) links.destructor = stack::short_name(frame.function);
    links.in_python |= frame.python;
  }
}

}  // namespace

// All work must lead to where the first stream stands.
void note_unjoined_branches(CUstream origin) {
  const std::vector<state::Fork> forks = state::forks_of(origin);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!forks.empty()) CT_DRIVER(cuStreamIsCapturing)(origin, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  std::vector<CUgraphNode> accounted = state::capture_front(origin);
  std::vector<state::LooseEnd> ends;
  for (const state::Fork& fork : forks) {
    for (CUgraphNode node : fork.last_front ? *fork.last_front : state::capture_front(fork.stream)) {
      if (std::ranges::count(accounted, node) != 0 || has_successor(node)) continue;
      accounted.push_back(node);
      ends.push_back(loose_end(fork, node));
    }
  }
  state::set_loose_ends(origin, std::move(ends));
}

CUstream stream_of(const Refusal& refusal) {
  const auto found = std::ranges::find(refusal.earlier.handles, Object::stream, &explain::Handle::kind);
  return found != refusal.earlier.handles.end() ? reinterpret_cast<CUstream>(found->value) : nullptr;
}

state::Tick add_capture_links(Refusal& refusal) {
  const state::Tick of_event = add_recording(refusal);
  if (driver::is_capture_error(refusal.code)) add_destructor(refusal);
  const auto member = state::membership_of(stream_of(refusal));
  if (!member) return of_event;
  refusal.earlier.capture.begun = {member->stack};
  refusal.earlier.capture.forked = {member->forked};
  if (refusal.code == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) add_unjoined(refusal, member->began);
  return member->began;
}

}  // namespace cudatrace::evidence
