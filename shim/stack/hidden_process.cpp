// A child without an exit signal is invisible to wait(), but exec gives it SIGCHLD back. So such a child,
// the keeper, stays in between: it starts the helper, waits for it and collects its output.
//
// Both share our memory while this thread is suspended, as after vfork. They make only raw system calls,
// because libc's functions may be interposed, by sanitizers for one.
#include "stack/hidden_process.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/guard.h"

// glibc's other name for clone, which the thread sanitizer does not mistake for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace cudatrace::stack {
namespace {

constexpr long kCloseRange = 436;  // Linux 5.9; older headers lack the number
constexpr rlim_t kMostDescriptorsToClose = 65536;

using KernelSignalSet = std::uint64_t;

struct Job {
  const char* const* arguments;
  std::string_view input;
  timespec limit;
  long output_size;
  alignas(16) std::array<char, 64 << 10> keeper_stack;
  alignas(16) std::array<char, 64 << 10> helper_stack;
  std::array<char, 16 << 20> output;
};

[[gnu::no_sanitize("address", "thread")]] int become_helper(void* arguments) {
  const char* const* words = static_cast<const char* const*>(arguments);
  const char* no_environment = nullptr;
  syscall(SYS_execve, words[0], words, &no_environment);
  return 1;
}

[[gnu::no_sanitize("address", "thread")]] void close_all_descriptors() {
  if (syscall(kCloseRange, 0, ~0U, 0) == 0) return;
  rlimit limit{};
  syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  for (rlim_t descriptor = 0; descriptor < limit.rlim_cur && descriptor < kMostDescriptorsToClose;
       ++descriptor) {
    syscall(SYS_close, descriptor);
  }
}

[[gnu::no_sanitize("address", "thread")]] int keep(void* data) {
  Job& job = *static_cast<Job*>(data);
  close_all_descriptors();
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (syscall(SYS_memfd_create, "cudatrace", 0) != descriptor) return 1;
  }
  syscall(SYS_pwrite64, STDIN_FILENO, job.input.data(), job.input.size(), 0L);

  // If the program ignores SIGCHLD, so would we, and never learn that the helper has ended.
  const std::array<std::uint64_t, 4> default_action{};
  syscall(SYS_rt_sigaction, SIGCHLD, default_action.data(), nullptr, sizeof(KernelSignalSet));
  const int helper = __clone(become_helper, job.helper_stack.end(), CLONE_VM | CLONE_VFORK | SIGCHLD,
                             const_cast<const char**>(job.arguments));
  if (helper < 0) return 1;
  const KernelSignalSet child_ended = KernelSignalSet{1} << (SIGCHLD - 1);
  syscall(SYS_rt_sigtimedwait, &child_ended, nullptr, &job.limit, sizeof child_ended);
  syscall(SYS_kill, helper, SIGKILL);
  syscall(SYS_wait4, helper, nullptr, 0, nullptr);
  job.output_size = syscall(SYS_pread64, STDOUT_FILENO, job.output.data(), job.output.size(), 0L);
  return 0;
}

}  // namespace

std::string run_hidden(const std::vector<std::string>& command, std::string_view input,
                       std::chrono::milliseconds limit) {
  const Guard keeps_errno;
  std::vector<const char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](const auto& word) { return word.c_str(); });

  // Shared, for valgrind and emulators, which turn this sort of clone into a fork.
  void* memory =
      mmap(nullptr, sizeof(Job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return {};
  Job& job = *static_cast<Job*>(memory);
  job.arguments = arguments.data();
  job.input = input;
  job.limit = {limit.count() / 1000, limit.count() % 1000 * 1'000'000};

  // The program's handlers must not run in the keeper, on the program's memory.
  const KernelSignalSet all = ~KernelSignalSet{0};
  KernelSignalSet before = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  const int keeper = __clone(keep, job.keeper_stack.end(), CLONE_VM | CLONE_VFORK, &job);
  if (keeper > 0) syscall(SYS_wait4, keeper, nullptr, __WCLONE, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);

  std::string output(job.output.data(), std::max(job.output_size, 0L));
  munmap(memory, sizeof(Job));
  return output;
}

}  // namespace cudatrace::stack
