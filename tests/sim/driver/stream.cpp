// Streams, events, and the work that needs no kernel.
#include <array>
#include <atomic>
#include <map>
#include <thread>

#include "capture.h"
#include "counters.h"
#include "memory.h"
#include "per_thread.h"

struct CUevent_st {};

namespace sim {
namespace {

struct Event : CUevent_st {
  Context* context = nullptr;
  bool timed = true;
  Point point;
  std::shared_ptr<Capture> capture;  // if it was last recorded in one
  std::vector<CUgraphNode> capture_tail;
};

// A key rather than a thread_local, whose destructor would run before the program's static ones.
Stream& per_thread_stream(Context& context) {
  using ByContextId = std::map<std::uint64_t, std::shared_ptr<Stream>>;
  static const pthread_key_t key = [] {
    pthread_key_t created = 0;
    pthread_key_create(&created, [](void* streams) { delete static_cast<ByContextId*>(streams); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ByContextId);
  auto& stream = (*static_cast<ByContextId*>(pthread_getspecific(key)))[context.id];
  if (!stream) stream = make_stream(context, CU_STREAM_DEFAULT);
  make_per_thread(*stream);
  return *stream;
}

// A stream that the host is about to query or wait for.
Stream& observed_stream(CUstream handle) {
  Stream& stream = stream_at(handle);
  forbid_while_capturing(stream);
  forbid_unsafe_call();
  return stream;
}

Event& observed_event(CUevent handle) {
  auto& event = lookup<Event>(handle);
  require(!event.capture || event.capture->graph != nullptr);
  if (event.capture) invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
  forbid_unsafe_call();
  return event;
}

// The function gets a thread of its own, since it may block or take the program's locks.
Work host_function(CUhostFn function, void* data) {
  return [=](Progress& progress) {
    if (!progress.state) {
      const auto done = std::make_shared<std::atomic<bool>>();
      progress.state = done;
      std::thread([=] {
        function(data);
        *done = true;
      }).detach();
    }
    return *static_cast<std::atomic<bool>*>(progress.state.get()) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  };
}

}  // namespace

std::shared_ptr<Stream> make_stream(Context& context, unsigned flags) {
  static std::uint64_t last_id = 0;
  auto stream = std::make_shared<Stream>();
  stream->context = &context;
  stream->flags = flags;
  stream->id = ++last_id;
  add_record(*stream);
  return stream;
}

void destroy_events_of(const Context& context) {
  destroy_if<Event>([&](const Event& event) { return event.context == &context; });
}

Stream& stream_at(CUstream handle) {
  if (handle == nullptr) handle = in_per_thread_variant ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return *current_context().legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) return per_thread_stream(current_context());
  return lookup<Stream>(handle);
}

}  // namespace sim

using namespace sim;

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call([&] {
    const auto stream = make_stream(healthy_context(), flags);
    the<Handles<Stream>>()[stream.get()] = stream;
    *handle = stream.get();
  });
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int) {
  return cuStreamCreate(handle, flags);
}

CUresult cuStreamDestroy(CUstream handle) {
  return call([&] { destroy<Stream>(handle); });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call([&] { *context = stream_at(handle).context; });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return call([&] { *flags = stream_at(handle).flags; });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return call([&] { *id = stream_at(handle).id; });
}

CUresult cuStreamQuery(CUstream handle) {
  return call([&] {
    Stream& stream = observed_stream(handle);
    return query(*stream.context, end_of(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call([&] {
    Stream& stream = observed_stream(handle);
    wait_for(*stream.context, end_of(stream));
  });
}

CUresult cuStreamWriteValue32(CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return call([&] {
    require(flags == CU_STREAM_WRITE_VALUE_DEFAULT);
    Stream& stream = stream_at(handle);
    Context* context = stream.context;
    context->require_healthy();
    require(is_mapped(*context, address, sizeof value));
    dispatch(stream, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
             [=](Progress&) { return write_word(*context, address, value); });
  });
}

CUresult cuStreamWaitValue32(CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned) {
  return call([&] {
    Stream& stream = stream_at(handle);
    require(is_mapped(*stream.context, address, sizeof value));
    dispatch(stream, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
             [=](Progress&) { return read_word(address) >= value ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return call([&] { dispatch(stream_at(handle), CU_GRAPH_NODE_TYPE_HOST, host_function(function, data)); });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call([&] {
    Context& context = healthy_context();
    auto& event = create<Event>();
    event.context = &context;
    event.timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *handle = &event;
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call([&] { destroy<Event>(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return call([&] {
    if (!the<Handles<Event>>().contains(handle) && setting("CUDASIM_CRASH_ON_DEAD_EVENT", 0) != 0)
      *reinterpret_cast<volatile int*>(setting("CUDASIM_CRASH_ON_DEAD_EVENT", 0)) = 0;
    auto& event = lookup<Event>(handle);
    Stream& stream = stream_at(stream_handle);
    require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE);
    if (!is_capturing(stream)) submit(stream, [](Progress&) { return CUDA_SUCCESS; });
    event.point = end_of(stream);
    event.capture = stream.capture;
    event.capture_tail = stream.capture_tail;
  });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned) {
  return call([&] {
    const auto& event = lookup<Event>(handle);
    Stream& stream = stream_at(stream_handle);
    if (event.capture) return join_capture(stream, event.capture, event.capture_tail);
    if (is_capturing(stream) && event.point.stream) {
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    }
    submit_wait(stream, event.point);
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call([&] {
    const Event& event = observed_event(handle);
    return query(*event.context, event.point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call([&] {
    const std::array events = {&observed_event(start), &observed_event(end)};
    for (const Event* each : events) require(each->timed && each->point.stream, CUDA_ERROR_INVALID_HANDLE);
    for (const Event* each : events) {
      if (!query(*each->context, each->point)) return CUDA_ERROR_NOT_READY;
    }
    *milliseconds = 0;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call([&] {
    const Event event = observed_event(handle);  // a copy: another thread may record it again
    wait_for(*event.context, event.point);
  });
}
