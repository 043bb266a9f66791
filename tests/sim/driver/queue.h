// Contexts, their streams, and how queued work runs.
//
// Work runs at once, on the caller's thread, when nothing is ahead of it and it takes no time. The rest
// waits in its stream, and a background thread, the "GPU", keeps trying it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "call.h"

// What a handle points at, for counters.h.
struct CUctx_st {
  std::array<std::atomic<std::uintptr_t>, 32> words{};
};
struct CUstream_st {
  std::uintptr_t object = 0;
};

namespace sim {

using Clock = std::chrono::steady_clock;

// What a piece of work remembers between tries.
struct Progress {
  Clock::time_point started;
  std::shared_ptr<void> state;

  bool has_run_for(int milliseconds);
};

// Returns success, CUDA_ERROR_NOT_READY to be tried again, or the fault that ends the context.
using Work = std::function<CUresult(Progress&)>;

struct Capture;
struct SlotPool;
struct Stream;
struct StreamRecord;

struct Context : CUctx_st {
  CUdevice device = 0;
  bool active = false;
  int references = 0;
  std::uint64_t id = 0;  // new after each reset, although the handle stays
  std::shared_ptr<SlotPool> slots;
  std::shared_ptr<Stream> legacy_stream;
  std::vector<std::shared_ptr<Stream>> busy_streams;
  CUresult fault = CUDA_SUCCESS;
  // The host hears of a fault when it waits or asks, or else a little later, as it does on a real GPU.
  Clock::time_point fault_known_from;

  void fail(CUresult error);
  // Fails with the sticky error, if the host has heard of it.
  void require_healthy() const;
};

struct Stream : CUstream_st, std::enable_shared_from_this<Stream> {
  Context* context = nullptr;
  unsigned flags = 0;
  std::uint64_t id = 0;
  std::shared_ptr<StreamRecord> record;
  std::deque<Work> queue;
  Progress progress;           // of the queue's front
  std::uint64_t finished = 0;  // how much has left the queue
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> capture_tail;  // what the next captured node depends on

  bool is_legacy() const { return this == context->legacy_stream.get(); }
  bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
};

// A place in a stream's order. The default one has been reached.
struct Point {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;

  bool reached() const { return !stream || stream->finished >= position; }
};

Context& current_context();
// The current context, which must not have faulted.
Context& healthy_context();
std::shared_ptr<Stream> make_stream(Context& context, unsigned flags);
// Resolves 0, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD too.
Stream& stream_at(CUstream handle);
void destroy_events_of(const Context& context);

Point end_of(Stream& stream);
void wait_for_room(Stream& stream);
void submit(Stream& stream, Work work);
// Holds the stream back until the point is reached.
void submit_wait(Stream& stream, const Point& point);
// Whether the point is reached. Fails if the context has faulted.
bool query(Context& context, const Point& point);
void wait_for(Context& context, const Point& point);
void wait_until_idle(Context& context);

}  // namespace sim
