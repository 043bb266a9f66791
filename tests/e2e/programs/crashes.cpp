// Programs that crash on the host, and have no handler of their own.
#include "crashes.h"

#include <atomic>
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <link.h>
#include <malloc.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "scenario.h"

namespace {

int recurse(int depth) {
  volatile char room[256] = {};
  return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

void fail_a_call() { SHOW(cudaSetDevice(66)); }

void crash_as(std::string_view how) {
  if (how == "fault") hidden_ints()[3] = 1;
  if (how == "overflow") recurse(0);
  if (how == "abort") std::abort();
  if (how == "illegal") __builtin_trap();
  if (how == "division") SHOW(getpid() / (no_ints != nullptr));
  if (how == "bus")
    SHOW(*static_cast<volatile char*>(mmap(nullptr, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0)));
}

}  // namespace

SCENARIO(host_reads_gpu_memory) {
  int* counts = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&counts), 4096);  // RELATED
  hide_from_host(counts);
  SHOW(counts[3]);  // CAUSE
}

SCENARIO(host_reads_freed_gpu_memory) {
  volatile int* counts = hidden_ints();
  cudaFree(const_cast<int*>(counts));  // RELATED
  SHOW(counts[3]);                     // CAUSE
}

SCENARIO(host_writes_freed_pinned_memory) {
  int* counts = nullptr;
  cudaMallocHost(reinterpret_cast<void**>(&counts), 256 << 20);
  cudaFreeHost(counts);  // RELATED
  counts[3] = 1;         // CAUSE
}

SCENARIO(gpu_memory_is_given_to_free) {
  void* memory = nullptr;
  cudaMalloc(&memory, 64 << 20);  // RELATED
  std::free(memory);              // CAUSE
}

SCENARIO(copy_from_a_bad_host_pointer) {
  void* to = nullptr;
  cudaMalloc(&to, 4096);
  const void* from = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  SHOW(cudaMemcpy(to, from, 4, cudaMemcpyHostToDevice));  // CAUSE
}

SCENARIO(call_crashes_with_a_dead_handle) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaDeviceReset();             // RELATED
  SHOW(cudaEventRecord(event));  // CAUSE
}

SCENARIO(null_is_read) {
  use_cuda();
  SHOW(no_ints[2]);  // CAUSE
}

SCENARIO(null_is_called) {
  use_cuda();
  reinterpret_cast<void (*)()>(const_cast<int*>(no_ints))();  // CAUSE
}

SCENARIO(crash_of_kind) {
  use_cuda();
  crash_as(argument());  // CAUSE
}

SCENARIO(thread_overflows) {
  use_cuda();
  std::thread([] {
    use_cuda();
    recurse(0);
  }).join();
}

SCENARIO(crash_without_cuda) { crash_as(argument()); }

// Shows what a core would hold: the signal that ends the child, and its registers then.
SCENARIO(last_signal_is_shown) {
  const pid_t child = fork();
  if (child == 0) {
    ptrace(PTRACE_TRACEME);
    use_cuda();
    crash_as(argument());
  }
  std::vector<std::pair<siginfo_t, user_regs_struct>> stops;
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    auto& [info, registers] = stops.emplace_back();
    ptrace(PTRACE_GETSIGINFO, child, nullptr, &info);
    ptrace(PTRACE_GETREGS, child, nullptr, &registers);
    registers.orig_rax = 0;
    ptrace(PTRACE_CONT, child, nullptr, WSTOPSIG(status));
  }
  SHOW(WTERMSIG(status));
  SHOW(stops.back().first.si_code);
  SHOW(stops.back().first.si_addr == stops.front().first.si_addr);
  SHOW(std::memcmp(&stops.back().second, &stops.front().second, sizeof(user_regs_struct)));
}

SCENARIO(heap_is_corrupt) {
  use_cuda();
  // With a second thread malloc takes its lock, and holds it when it finds the damage.
  std::thread([] {}).join();
  auto* block = static_cast<char*>(std::malloc(100'000));
  std::memset(block + malloc_usable_size(block), 0xff, 64);
  std::free(block);  // CAUSE
}

SCENARIO(malloc_is_locked_in_a_new_thread) {
  use_cuda();
  mallopt(M_ARENA_MAX, 1);
  std::thread([] {
    // malloc_stats prints while it holds the lock.
    stderr = fopencookie(nullptr, "w", {.write = [](void*, const char*, size_t) -> ssize_t {
                           return *no_ints;  // CAUSE
                         }});
    setbuf(stderr, nullptr);
    malloc_stats();
  }).join();
}

SCENARIO(loader_is_locked_for_ever) {
  use_cuda();
  static std::atomic<bool> locked = false;
  std::thread([] {
    dl_iterate_phdr(
        [](dl_phdr_info*, size_t, void*) {
          for (locked = true;;) pause();
          return 0;
        },
        nullptr);
  }).detach();
  while (!locked) sleep_ms(1);
  SHOW(*no_ints);
}

// What the report calls of the program's then crashes too.
SCENARIO(environment_is_wild) {
  use_cuda();
  environ = reinterpret_cast<char**>(8);
  std::abort();
}

SCENARIO(threads_crash_at_once) {
  volatile int* counts = hidden_ints();
  std::atomic<int> waiting = 8;
  std::vector<std::thread> threads;
  while (threads.size() < 8) {
    threads.emplace_back([&] {
      for (--waiting; waiting > 0;) std::this_thread::yield();
      counts[0] = 1;  // CAUSE
    });
  }
  for (std::thread& each : threads) each.join();
}

SCENARIO(child_crashes) {
  use_cuda();
  in_child([] { crash_as(argument()); });
}

SCENARIO(abort_after_an_error) {
  fail_a_call();
  std::abort();
}

SCENARIO(exception_after_an_error) {
  fail_a_call();
  throw std::runtime_error("no such GPU");
}

SCENARIO(assertion_after_an_ignored_error) {
  fail_a_call();
  for (int blocks = std::atoi(argument()); blocks > 0; --blocks) hidden_ints();
  assert(no_ints != nullptr);  // CAUSE
}

SCENARIO(assertion_in_a_long_signature) {
  use_cuda();
  const std::string signature(std::atoi(argument()), 'f');
  __assert_fail("is_hunter2", "matrix.h", 1, signature.c_str());  // CAUSE
}

SCENARIO(null_after_a_failed_allocation) {
  int* data = nullptr;
  SHOW(cudaMallocManaged(reinterpret_cast<void**>(&data), 1L << 60));
  data[0] = 1;
}

SCENARIO(exception_is_not_caught) {
  use_cuda();
  throw std::runtime_error("unrelated");  // CAUSE
}

SCENARIO(signal_is_sent) {
  use_cuda();
  if (fork() == 0) _exit(kill(getppid(), SIGABRT));
  for (;;) pause();
}
