#include "interpose/queueing.h"

#include <utility>

#include "base/loaded.h"
#include "base/options.h"
#include "diagnose/diagnose.h"
#include "driver/errors.h"
#include "instrument/contexts.h"
#include "instrument/markers.h"
#include "instrument/standstill.h"
#include "instrument/sync_mode.h"
#include "interpose/call_places.h"
#include "interpose/dispatch.h"
#include "interpose/tracing.h"
#include "report/trace.h"
#include "state/captures.h"
#include "state/graphs.h"

namespace cudatrace::interpose {
namespace {

// Shortening a name is too slow for every launch.
struct FlightNames {
  PointerMap<const state::Kernel*, std::string> kernels;
};

[[gnu::noinline]] flight::Ticket record_in_flight(const state::Work& work, const state::Stream& stream) {
  FlightNames& names = PerThread<FlightNames>::get();
  const auto [kernel, new_kernel] = names.kernels.try_emplace(work.kernel);
  if (new_kernel && work.kernel != nullptr) kernel.value() = stack::short_name(work.kernel->name);
  return flight::work_queued(work.launch, work.kernel != nullptr ? kernel->second : work.call,
                             stream.context->device, reinterpret_cast<std::uintptr_t>(stream.handle),
                             quick_place(work.stack, work.kernel));
}

[[gnu::cold, gnu::noinline]] void note_capture_front(Call& call, CUstream handle) {
  const std::vector<CUgraphNode> front = state::capture_front(handle);
  call.capture_front = front.empty() ? nullptr : front.front();
}

// The new node is all that the stream's next work would depend on. A call that does nothing adds none.
[[gnu::noinline]] void record_captured(const Call& call, CUstream handle, const state::Work& work) {
  const std::vector<CUgraphNode> front = state::capture_front(handle);
  if (front.size() != 1 || front.front() == call.capture_front) return;
  state::NodeOrigin origin{call.stack, name_of(call), call.launch, state::next_tick()};
  if (state::inside_library())
    origin.library = std::make_shared<state::LibraryRecord>(state::record_library_call());
  if (work.kind == WorkKind::kernel) origin.function = state::Thread::current().launching;
  state::set_origin(front.front(), origin);
}

[[gnu::always_inline]] inline void commit(const Call& call, state::Thread& thread, state::Work&& work,
                                          std::optional<state::Marker> marker,
                                          std::optional<state::Count> count) {
  if (auto spare = call.stream->commit(call.opening, std::move(work), marker, count); !spare.empty())
    thread.spare_arguments = std::move(spare);
}

// For all work but a counted launch that nothing else needs to hear of.
[[gnu::noinline]] void commit_in_full(const Call& call, CUstream handle, state::Work&& work,
                                      std::optional<state::Count> count) {
  state::Stream& stream = *call.stream;
  const bool needs_marker = call.ok() && !count;
  // The marks inside a graph say which node faulted, but only a marker says in which replay.
  work.marker_withheld = call.opening.standstill.work != 0 && needs_marker && work.kind != WorkKind::replay &&
                         instrument::may_wait_for_host(stream, call.opening.standstill);
  const auto marker = needs_marker && !work.marker_withheld
                          ? instrument::queue_marker(stream, call.opening, work.kind)
                          : std::nullopt;
  if (flight::enabled()) work.ticket = record_in_flight(work, stream);
  std::optional<state::Work> escaped;
  if (call.ok() && state::any_capture() && work.can_fault()) escaped = work;
  const instrument::Awaited awaited{work.kind, work.kernel, work.launch, work.stack};
  commit(call, state::Thread::current(), std::move(work), marker, count);

  if (escaped) diagnose::check_escape(*escaped, handle, path_at(origin_of(call)));
  if (marker && options().attribution == Attribution::sync) instrument::wait_for(stream, *marker, awaited);
}

}  // namespace

[[gnu::hot]] void begin_work(Call& call, CUstream handle) {
  if (state::is_capturing(handle)) {
    note_capture_front(call, handle);
  } else if (call.stream = instrument::stream_for(handle); call.stream != nullptr) {
    call.opening = call.stream->open();
    state::Thread::current().awaited.store(call.stream->id, std::memory_order_relaxed);
  }
}

[[gnu::hot]] void end_work(Call& call, CUstream handle, state::Work&& work, bool may_have_run) {
  state::Thread& thread = state::Thread::current();
  if (call.ok()) [[likely]] {
    state::count(thread.works);
    thread.last_kernel = work.kernel;
    if (trace::enabled()) [[unlikely]]
      trace_launch(call, work);
    if (call.capture_front) [[unlikely]]
      record_captured(call, handle, work);
  }
  state::Stream* stream = call.stream;
  if (stream == nullptr) return;
  if (!call.ok() && !(may_have_run && driver::find_fault(call.code()) != nullptr)) [[unlikely]]
    return stream->cancel(call.opening);

  const auto count =
      call.ok() && work.kind == WorkKind::kernel ? stream->count_launch(call.opening) : std::nullopt;
  work.call = name_of(call);
  work.launch = call.launch;
  work.stack = call.stack;
  work.thread = thread.id;
  if (!count || flight::enabled() || state::any_capture()) [[unlikely]]
    return commit_in_full(call, handle, std::move(work), count);
  commit(call, thread, std::move(work), std::nullopt, count);
}

void end_finished_work(Call& call) {
  if (state::Stream* stream = std::exchange(call.stream, nullptr)) {
    stream->cancel(call.opening);
    stream->finished_before(call.opening.began);
  }
}

[[gnu::hot]] void count_launch(Call& call) {
  const int code = call.code();
  if (code != CUDA_ERROR_NOT_INITIALIZED && code != CUDA_ERROR_INVALID_CONTEXT &&
      code != CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    call.launch = state::next_launch_number();
  }
}

}  // namespace cudatrace::interpose
