#include "queue.h"

#include <csignal>
#include <thread>
#include <utility>

#include <pthread.h>

#include "counters.h"

namespace sim {
namespace {

constexpr std::chrono::microseconds kPollInterval{200};
constexpr std::chrono::milliseconds kFaultLatency{100};
constexpr std::size_t kQueueDepth = 1022;  // as measured on an H100

bool gpu_thread_runs = false;

// Runs the stream as far as it can go. Returns whether anything finished.
bool advance(Stream& stream) {
  const std::uint64_t before = stream.finished;
  while (!stream.queue.empty() && stream.context->fault == CUDA_SUCCESS) {
    const CUresult result = stream.queue.front()(stream.progress);
    if (result == CUDA_ERROR_NOT_READY) break;
    if (result != CUDA_SUCCESS) {
      stream.context->fail(result);
      break;
    }
    stream.queue.pop_front();
    stream.progress = {};
    ++stream.finished;
  }
  return stream.finished != before;
}

void advance(Context& context) {
  for (bool moved = true; moved;) {
    moved = false;
    for (const auto& stream : context.busy_streams) moved |= advance(*stream);
  }
  std::erase_if(context.busy_streams, [](const auto& stream) { return stream->queue.empty(); });
}

void run_gpu_thread() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const std::lock_guard lock(the<std::mutex>());
  while (gpu_thread_runs) {
    sleep_unlocked(kPollInterval);
    gpu_thread_runs = false;
    for (const auto& [handle, context] : the<Handles<Context>>()) {
      advance(*context);
      gpu_thread_runs |= !context->busy_streams.empty() && context->fault == CUDA_SUCCESS;
    }
  }
}

void enqueue(Stream& stream, Work work) {
  Context& context = *stream.context;
  if (stream.queue.empty() && context.fault == CUDA_SUCCESS) {
    const CUresult result = work(stream.progress);
    if (result == CUDA_SUCCESS) {
      stream.progress = {};
      return;
    }
    if (result != CUDA_ERROR_NOT_READY) context.fail(result);
  }
  if (stream.queue.empty()) context.busy_streams.push_back(stream.shared_from_this());
  stream.queue.push_back(std::move(work));
  if (context.fault == CUDA_SUCCESS && !std::exchange(gpu_thread_runs, true)) {
    std::thread(run_gpu_thread).detach();
  }
}

Point last_queued(Stream& stream) {
  return {stream.shared_from_this(), stream.finished + stream.queue.size()};
}

// The legacy stream waits for every blocking stream, and they wait for it.
void order_with_legacy_stream(Stream& stream) {
  if (!stream.is_blocking()) return;
  const auto busy_streams = stream.context->busy_streams;
  for (const auto& other : busy_streams) {
    if (other->is_blocking() && other->is_legacy() != stream.is_legacy()) {
      submit_wait(stream, last_queued(*other));
    }
  }
}

}  // namespace

bool Progress::has_run_for(int milliseconds) {
  if (started == Clock::time_point{}) started = Clock::now();
  return Clock::now() - started >= std::chrono::milliseconds(milliseconds);
}

void Context::fail(CUresult error) {
  fault = error;
  fault_known_from = Clock::now() + kFaultLatency;
}

void Context::require_healthy() const {
  require(fault == CUDA_SUCCESS || Clock::now() < fault_known_from, fault);
}

Point end_of(Stream& stream) {
  if (stream.is_legacy()) order_with_legacy_stream(stream);
  return last_queued(stream);
}

void wait_for_room(Stream& stream) {
  while (stream.queue.size() >= kQueueDepth && stream.context->fault == CUDA_SUCCESS)
    sleep_unlocked(kPollInterval);
}

void submit(Stream& stream, Work work) {
  wait_for_room(stream);
  note_other_work(stream);
  order_with_legacy_stream(stream);
  enqueue(stream, std::move(work));
}

void submit_wait(Stream& stream, const Point& point) {
  if (point.reached()) return;
  enqueue(stream, [point](Progress&) { return point.reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}

bool query(Context& context, const Point& point) {
  advance(context);
  context.fault_known_from = {};
  context.require_healthy();
  return point.reached();
}

void wait_for(Context& context, const Point& point) {
  while (!query(context, point)) sleep_unlocked(kPollInterval);
}

void wait_until_idle(Context& context) {
  std::vector<Point> ends = {Point{}};
  for (const auto& stream : context.busy_streams) ends.push_back(last_queued(*stream));
  for (const Point& end : ends) wait_for(context, end);
}

}  // namespace sim
