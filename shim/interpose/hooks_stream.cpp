// Hooks on what orders work: synchronisation, events and stream capture.
#include <utility>

#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "diagnose/diagnose.h"
#include "diagnose/timings.h"
#include "driver/scopes.h"
#include "evidence/capture_links.h"
#include "evidence/fault_probe.h"
#include "instrument/contexts.h"
#include "interpose/failures.h"
#include "interpose/handles.h"
#include "interpose/hook.h"
#include "state/captures.h"
#include "state/events.h"
#include "state/unknown_work.h"

namespace cudatrace::interpose {
namespace {

// A wait for an event has no call inside it.
CT_THREAD_LOCAL std::optional<state::StreamPoint> awaited_point;

void note_beginning(Call& call) { call.began = state::next_tick(); }

void before_stream_sync(Call& call) {
  note_beginning(call);
  // Only a stream that is known: the handle may be bad, or be capturing.
  if (const auto stream = state::find_stream(driver::current_context(), call.stream_handle()))
    state::Thread::current().awaited = stream->id;
}

void before_event_sync(Call& /*call*/, view::Event awaited) {
  if (const auto point = state::event_point(awaited.event()))
    state::Thread::current().awaited = point->stream;
}

void after_event_sync(Call& call) {
  if (call.ok()) ++state::Thread::current().waits;
}

void after_stream_sync(Call& call) {
  after_event_sync(call);
  if (!call.ok() || call.began == 0) return;
  if (state::Stream* stream = instrument::stream_for(call.stream_handle()))
    stream->finished_before(call.began);
}

void after_context_sync(Call& call, view::ContextSync awaited) {
  after_event_sync(call);
  if (!call.ok() || call.began == 0) return;
  CUcontext context = awaited.context() != nullptr ? awaited.context() : driver::current_context();
  for (const auto& stream : state::all_streams()) {
    if (stream->context->handle == context) stream->finished_before(call.began);
  }
  if (state::all_contexts().size() == 1) state::all_work_finished(call.began);
}

void before_context_sync(Call& call) {
  state::all_work_awaited();
  note_beginning(call);
}

// Before the call: afterwards another thread may already have been given the same handle.
void before_stream_destroy(Call& call) {
  CUstream handle = call.stream_handle();
  state::close_stream(handle);
  state::remove_capture(handle, 0);
  state::close_fork(handle);
  before_ending(call);
}

void before_record(Call& call, view::Event record) {
  state::event_recording(record.event());
  note_beginning(call);
}

// Empty if the call failed, or went into a capture that we did not see begin.
std::optional<state::Recording> recording_of(const Call& call, bool captured) {
  const auto capture = captured ? state::membership_of(call.stream_handle()) : std::nullopt;
  if (!call.ok() || (captured && !capture)) return std::nullopt;
  return state::Recording{state::any_capture() ? stack::capture() : stack_of_event_call(call), capture};
}

void after_record(Call& call, view::Event record) {
  if (call.began == 0) return;
  CUevent event = record.event();
  const bool captured = call.ok() && state::is_capturing(call.stream_handle());
  // With flags it may become a node, which records the event on every replay.
  if (captured && record.has_flags()) state::distrust_event(event);
  const state::Stream* stream =
      call.ok() && !captured ? instrument::stream_for(call.stream_handle()) : nullptr;
  state::event_recorded(
      event, stream != nullptr ? std::optional(state::StreamPoint{stream->id, call.began}) : std::nullopt,
      recording_of(call, captured && record.flags() != CU_EVENT_RECORD_EXTERNAL));
}

void before_wait(Call& /*call*/, view::Event wait) { awaited_point = state::event_point(wait.event()); }

void note_branch(const Call& call, CUevent event) {
  const auto recording = state::last_recording(event);
  if (recording && recording->capture && !state::membership_of(call.stream_handle()))
    state::add_fork(recording->capture->began, call.stream_handle(), stack::capture());
}

void after_wait(Call& call, view::Event wait) {
  if (call.ok() && state::any_capture()) note_branch(call, wait.event());
  const auto point = std::exchange(awaited_point, std::nullopt);
  if (!call.ok() || !point || point != state::event_point(wait.event())) return;
  if (state::is_capturing(call.stream_handle())) return;
  if (state::Stream* stream = instrument::stream_for(call.stream_handle())) stream->add_wait(*point);
}

// A profiler asks for times by the million. Its first ones show which lines get a time, and a later one
// matters only if it follows a failure.
void after_timing(Call& call) {
  constexpr std::uint64_t kFirstTimes = 256;
  struct TimesByCaller : PointerMap<const void*, std::uint64_t> {};
  if (!call.ok() || !call.outermost) return;
  if (diagnose::following || ++PerThread<TimesByCaller>::get()[call.caller] <= kFirstTimes)
    diagnose::time_obtained(stack::capture());
}

void before_event_destroy(Call& call, view::Event destroyed) {
  state::forget_event(destroyed.event());
  before_ending(call);
}

void distrust_event(Call& /*call*/, view::Event shared) { state::distrust_event(shared.event()); }

void before_export(Call& /*call*/, view::ExportEvent exported) { state::distrust_event(exported.event()); }

void after_export(Call& call, view::ExportEvent exported) {
  if (call.ok()) add_export(exported.made());
}

void after_open(Call& call, view::OpenEvent opened) {
  if (!call.ok()) return;
  state::distrust_event(*opened.made());
  state::add_object(driver::Object::event, *opened.made(),
                    {.context = driver::current_context(), .made = stack_of_event_call(call)});
}

void add_capture(const Call& call, CUstreamCaptureMode mode, bool to_graphics) {
  state::add_capture({call.stream_handle(), state::Thread::current().id, mode, call.stack, state::next_tick(),
                      FindingNumber::none, to_graphics, driver::current_context()});
  evidence::let_probes_finish();
}

void before_begin_capture(Call& call, view::Capture capture) {
  // Setting markers up is safer now than once the capture has begun.
  instrument::track_context(driver::current_context());
  add_capture(call, capture.has_mode() ? capture.mode() : CU_STREAM_CAPTURE_MODE_GLOBAL, false);
}

void after_begin_capture(Call& call) {
  if (!call.ok()) state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

// The program can ask for the graph, and add to it, before the capture ends.
void after_begin_graph_capture(Call& call) {
  after_begin_capture(call);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  if (call.ok()) {
    CT_DRIVER(cuStreamGetCaptureInfo)
    (call.stream_handle(), &status, nullptr, &graph, nullptr, nullptr, nullptr);
  }
  if (graph != nullptr) state::add_object(driver::Object::graph, graph, {.made = call.stack});
}

void before_end_capture(Call& call) { evidence::note_unjoined_branches(call.stream_handle()); }

void after_end_capture(Call& call, view::Capture capture) {
  // Captured work belongs to its stream's context, and is of no use without it.
  if (CUcontext context = nullptr; call.ok() && capture.made() != nullptr) {
    CT_DRIVER(cuStreamGetCtx)(call.stream_handle(), &context);
    state::add_object(driver::Object::graph, *capture.made(), {.context = context, .made = stack::capture()});
  }
  if (!call.ok()) handle_failure(call);
  if (call.ok() || !state::is_capturing(call.stream_handle()))
    state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

// The work goes into a graphics API's command list, and runs whenever the program submits that.
void before_graphics_capture(Call& call) {
  state::note_unseen_calls();
  add_capture(call, CU_STREAM_CAPTURE_MODE_RELAXED, true);
}

void after_end_graphics_capture(Call& call) {
  if (call.ok()) state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

constexpr auto kGpu = state::Waiting::gpu;
constexpr std::uint8_t kSync = Hook::kStack | Hook::kFollowing;
constexpr auto kHooks = std::to_array<Hook>({
    hook<view::StreamSync, before_stream_sync, after_stream_sync>(kSync, kGpu),
    hook<view::ContextSync, before_context_sync, after_context_sync>(kSync, kGpu),
    hook<view::EventSync, before_event_sync, after_event_sync>(kSync, kGpu),
    hook<view::StreamDestroy, before_stream_destroy, after_ending>(),
    hook<view::EventRecord, before_record, after_record>(Hook::kFollowing),
    hook<view::EventWait, before_wait, after_wait>(Hook::kFollowing),
    hook<view::Timing, nullptr, after_timing>(),
    hook<view::EventDestroy, before_event_destroy, after_ending>(),
    hook<view::EventShared, distrust_event>(Hook::kFollowing),
    hook<view::ExportEvent, before_export, after_export>(),
    hook<view::OpenEvent, nullptr, after_open>(),
    hook<view::CaptureBegin, before_begin_capture, after_begin_graph_capture>(Hook::kStack),
    hook<view::CaptureEnd, before_end_capture, after_end_capture>(),
    hook<view::CaptureBeginGraphics, before_graphics_capture, after_begin_capture>(Hook::kStack),
    hook<view::CaptureEndGraphics, nullptr, after_end_graphics_capture>(),
});

}  // namespace

std::span<const Hook> stream_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
