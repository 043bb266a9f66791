// What each of the program's threads is doing with CUDA.
#pragma once

#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "state/stream.h"

namespace cudatrace::state {

struct Module;

// What a thread that stays in a call may be waiting for.
enum class Waiting : std::uint8_t { driver, gpu, code };

// A thread as other threads see it.
struct ThreadView {
  int id = 0;
  std::uint64_t calls = 0;
  std::uint64_t polls = 0;
  const char* call = nullptr;  // null outside CUDA
  Waiting waiting = Waiting::driver;
  StackId stack = StackId::none;  // known only for calls that often take long
  std::shared_ptr<const Module> loading;
  CUfunction launching = nullptr;
  StreamId awaited{};
  StreamId polled{};
};

// Only its own thread writes to it.
struct Thread {
  Thread();
  ~Thread();
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  static Thread& current() { return PerThread<Thread>::get(); }

  const int id;
  const pthread_t handle;
  std::atomic<std::uint64_t> calls = 0;
  std::atomic<std::uint64_t> polls = 0;  // answers of "not ready"
  std::atomic<const char*> call = nullptr;
  std::atomic<Waiting> waiting = Waiting::driver;
  std::atomic<StackId> stack = StackId::none;
  std::atomic<CUfunction> launching = nullptr;

  // Zero where the stream is unknown, or all are meant.
  std::atomic<StreamId> awaited{};  // by the call that it is in
  std::atomic<StreamId> polled{};   // by its last poll

  std::atomic<std::uint64_t> works = 0;  // launches and copies that the driver accepted
  std::atomic<std::uint64_t> allocations = 0;
  std::uint64_t waits = 0;  // synchronisations that succeeded
  const Kernel* last_kernel = nullptr;

  // Grows while the thread goes on with CUDA.
  std::uint64_t progress() const { return works + allocations; }
  // Returns the one before.
  std::shared_ptr<const Module> set_loading(std::shared_ptr<const Module> module);
  ThreadView view();

  // These spare the launch path the process-wide locks.
  PointerMap<std::uintptr_t, std::shared_ptr<Stream>> streams;
  std::uint64_t streams_generation = 0;
  PointerMap<CUfunction, const Kernel*> kernels;
  std::uint64_t kernels_generation = 0;
  // A buffer of finished work. Allocating one for each launch slows PyTorch's own use of the heap too.
  std::vector<std::byte> spare_arguments;

  std::vector<std::shared_ptr<Stream>> per_thread_streams;

 private:
  std::mutex mutex_;
  std::shared_ptr<const Module> loading_;
};

// Adds one without a locked instruction, for a counter that has one writer.
inline void count(std::atomic<std::uint64_t>& counter) {
  counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

std::vector<ThreadView> all_threads();
std::optional<std::uint64_t> calls_of(pthread_t thread);
std::uint64_t total_calls();
std::uint64_t total_progress();

std::uint64_t next_launch_number();
std::uint64_t total_launches();

}  // namespace cudatrace::state
