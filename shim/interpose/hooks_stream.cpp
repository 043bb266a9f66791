// Hooks on what orders work: synchronisation, events and stream capture.
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "interpose/call.h"
#include "interpose/failures.h"
#include "state/captures.h"
#include "state/events.h"
#include "state/unknown_work.h"

namespace cudatrace::interpose {
namespace {

CT_THREAD_LOCAL std::optional<state::StreamPoint> awaited_point;

void note_beginning(Call& call) { call.began = state::next_tick(); }

void before_stream_sync(Call& call) {
  note_beginning(call);
  // Only a stream that is known: the handle may be bad, or be capturing.
  if (const auto stream = state::find_stream(driver::current_context(), call.stream_handle()))
    state::Thread::current().awaited = stream->id;
}

void before_event_sync(Call& call) {
  if (const auto point = state::event_point(call.get<CUevent>(0)))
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

void after_context_sync(Call& call) {
  after_event_sync(call);
  if (!call.ok() || call.began == 0) return;
  CUcontext context = call.entry.parameter_count != 0 ? call.get<CUcontext>(0) : nullptr;
  if (context == nullptr) context = driver::current_context();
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
  CUstream handle = call.get<CUstream>(0);
  state::close_stream(handle);
  state::remove_capture(handle, 0);
}

void before_record(Call& call) {
  state::event_recording(call.get<CUevent>(0));
  note_beginning(call);
}

void after_record(Call& call) {
  if (call.began == 0) return;
  CUevent event = call.get<CUevent>(0);
  const bool captured = call.ok() && state::is_capturing(call.stream_handle());
  // With flags it may become a node, which records the event on every replay.
  if (captured && call.entry.parameter_count > 2) state::distrust_event(event);
  const state::Stream* stream =
      call.ok() && !captured ? instrument::stream_for(call.stream_handle()) : nullptr;
  state::event_recorded(
      event, stream != nullptr ? std::optional(state::StreamPoint{stream->id, call.began}) : std::nullopt);
}

void before_wait(Call& call) { awaited_point = state::event_point(call.get<CUevent>(1)); }

void after_wait(Call& call) {
  const auto point = std::exchange(awaited_point, std::nullopt);
  if (!call.ok() || !point || point != state::event_point(call.get<CUevent>(1))) return;
  if (state::is_capturing(call.stream_handle())) return;
  if (state::Stream* stream = instrument::stream_for(call.stream_handle())) stream->add_wait(*point);
}

void before_event_destroy(Call& call) { state::forget_event(call.get<CUevent>(0)); }

void distrust_event(Call& call) { state::distrust_event(call.get<CUevent>(1)); }

void distrust_opened_event(Call& call) {
  if (call.ok()) state::distrust_event(*call.get<CUevent*>(0));
}

void before_begin_capture(Call& call) {
  // Setting markers up is safer now than once the capture has begun.
  instrument::track_context(driver::current_context());
  const auto mode =
      static_cast<CUstreamCaptureMode>(call.named({"mode"}).value_or(CU_STREAM_CAPTURE_MODE_GLOBAL));
  state::add_capture(
      {call.stream_handle(), state::Thread::current().id, mode, call.stack, state::next_tick()});
}

void after_begin_capture(Call& call) {
  if (!call.ok()) state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

void after_end_capture(Call& call) {
  if (!call.ok()) handle_failure(call);
  if (call.ok() || !state::is_capturing(call.stream_handle()))
    state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

// The work goes into a graphics API's command list, and runs whenever the program submits that.
void before_graphics_capture(Call& call) {
  state::note_unseen_calls();
  state::add_capture({.stream = call.stream_handle(),
                      .thread = state::Thread::current().id,
                      .mode = CU_STREAM_CAPTURE_MODE_RELAXED,
                      .stack = call.stack,
                      .began = state::next_tick(),
                      .to_graphics = true});
}

void after_end_graphics_capture(Call& call) {
  if (call.ok()) state::remove_capture(call.stream_handle(), state::Thread::current().id);
}

constexpr auto kGpu = state::Waiting::gpu;
constexpr std::uint8_t kSync = Hook::kStack | Hook::kFollowing;
constexpr auto kHooks = std::to_array<Hook>({
    {"cuStreamSynchronize", before_stream_sync, after_stream_sync, nullptr, kSync, kGpu},
    {"cuCtxSynchronize", before_context_sync, after_context_sync, nullptr, kSync, kGpu},
    {"cuEventSynchronize", before_event_sync, after_event_sync, nullptr, kSync, kGpu},
    {.name = "cuStreamDestroy", .before = before_stream_destroy},
    {.name = "cuEventRecord*", .before = before_record, .after = after_record, .traits = Hook::kFollowing},
    {.name = "cuStreamWaitEvent", .before = before_wait, .after = after_wait, .traits = Hook::kFollowing},
    {.name = "cuEventDestroy", .before = before_event_destroy, .traits = Hook::kFollowing},
    {.name = "cuCtxRecordEvent", .before = distrust_event, .traits = Hook::kFollowing},
    {.name = "cuGreenCtxRecordEvent", .before = distrust_event, .traits = Hook::kFollowing},
    {.name = "cuIpcGetEventHandle", .before = distrust_event, .traits = Hook::kFollowing},
    {.name = "cuIpcOpenEventHandle", .after = distrust_opened_event},
    {"cuStreamBeginCapture", before_begin_capture, after_begin_capture, nullptr, Hook::kStack},
    {"cuStreamBeginCaptureToGraph", before_begin_capture, after_begin_capture, nullptr, Hook::kStack},
    {"cuStreamBeginRecaptureToGraph", before_begin_capture, after_begin_capture, nullptr, Hook::kStack},
    {"cuStreamBeginCaptureToCig", before_graphics_capture, after_begin_capture, nullptr, Hook::kStack},
    {.name = "cuStreamEndCaptureToCig", .after = after_end_graphics_capture},
    {.name = "cuStreamEndCapture", .after = after_end_capture},
});

}  // namespace

std::span<const Hook> stream_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
