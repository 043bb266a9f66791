#include "state/thread.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/per_process.h"

namespace cudatrace::state {
namespace {

struct Threads {
  std::mutex mutex;
  std::vector<Thread*> alive;
  std::uint64_t calls_of_ended = 0;
  std::uint64_t progress_of_ended = 0;
  std::atomic<std::uint64_t> launches = 0;
};

constinit PerProcess<Threads> threads;

}  // namespace

Thread::Thread() : id(static_cast<int>(syscall(SYS_gettid))), handle(pthread_self()) {
  const std::lock_guard lock(threads->mutex);
  threads->alive.push_back(this);
}

Thread::~Thread() {
  for (const auto& stream : per_thread_streams) stream->closed = true;
  const std::lock_guard lock(threads->mutex);
  threads->calls_of_ended += calls;
  threads->progress_of_ended += progress();
  std::erase(threads->alive, this);
}

std::shared_ptr<const Module> Thread::set_loading(std::shared_ptr<const Module> module) {
  const std::lock_guard lock(mutex_);
  return std::exchange(loading_, std::move(module));
}

ThreadView Thread::view() {
  const std::lock_guard lock(mutex_);
  return {id, calls, polls, call, waiting, stack, loading_, launching, awaited, polled};
}

std::vector<ThreadView> all_threads() {
  const std::lock_guard lock(threads->mutex);
  std::vector<ThreadView> views;
  for (Thread* thread : threads->alive) views.push_back(thread->view());
  return views;
}

std::optional<std::uint64_t> calls_of(pthread_t thread) {
  const std::lock_guard lock(threads->mutex);
  for (const Thread* each : threads->alive) {
    if (pthread_equal(each->handle, thread) != 0) return each->calls.load();
  }
  return std::nullopt;
}

std::uint64_t total_calls() {
  const std::lock_guard lock(threads->mutex);
  std::uint64_t total = threads->calls_of_ended;
  for (const Thread* each : threads->alive) total += each->calls;
  return total;
}

std::uint64_t total_progress() {
  const std::lock_guard lock(threads->mutex);
  std::uint64_t total = threads->progress_of_ended;
  for (const Thread* each : threads->alive) total += each->progress();
  return total;
}

[[gnu::hot]] std::uint64_t next_launch_number() { return ++threads->launches; }

std::uint64_t total_launches() { return threads->launches; }

}  // namespace cudatrace::state
