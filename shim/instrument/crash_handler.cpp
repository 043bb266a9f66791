#include "instrument/crash_handler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/crashed.h"
#include "base/per_thread.h"
#include "diagnose/attempts.h"
#include "diagnose/snapshots.h"
#include "stack/mapped_stack.h"

// glibc's other name for sigaction, which no sanitizer or JVM intercepts.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept;

namespace cudatrace::instrument {
namespace {

constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
// The program's own handlers run there too, if they ask for such a stack and bring none.
constexpr std::size_t kSignalStackBytes = 256 << 10;

constinit std::array<struct sigaction, std::ranges::max(kSignals) + 1> default_actions{};
constinit std::atomic<diagnose::CallReader*> call_reader = nullptr;
constinit std::atomic<pid_t> watched_process = 0;
constinit std::atomic<bool> reporting = false;

struct SignalStack : stack::MappedStack {
  SignalStack() : MappedStack(kSignalStackBytes) {}
};

// While it lives, nothing that the report maps can come to lie at an address that has just been unmapped.
class HeldAddress {
 public:
  explicit HeldAddress(void* address)
      : page_(mmap(address, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  ~HeldAddress() { munmap(page_, 1); }
  HeldAddress(const HeldAddress&) = delete;
  HeldAddress& operator=(const HeldAddress&) = delete;

 private:
  void* page_;
};

void on_signal(int signal, siginfo_t* info, void* context);

struct sigaction our_action() {
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  return action;
}

// The signal is blocked in the handler, so it arrives once the interrupted registers are back, as it came.
// Waiting for the fault to recur would not do: another thread may have made the address good.
void die_on_return(int signal, const siginfo_t* info) {
  constexpr struct sigaction kDefault {};
  __sigaction(signal, &kDefault, nullptr);
  const long thread = syscall(SYS_gettid);
  if (info == nullptr || syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, signal, info) != 0)
    syscall(SYS_tgkill, getpid(), thread, signal);
}

// The process is lost, so from now on this handler takes all crashes: the report's own, and those of other
// threads, which wait. The handler's frame may lie on the thread's signal stack, so the report has another.
void report(void* context) {
  const SignalStack for_own_crashes;
  if (!for_own_crashes.take_signals()) return;
  sigset_t crashes;
  sigemptyset(&crashes);
  const struct sigaction action = our_action();
  for (const int each : kSignals) {
    sigaddset(&crashes, each);
    __sigaction(each, &action, nullptr);
  }
  crashed = true;
  pthread_sigmask(SIG_UNBLOCK, &crashes, nullptr);
  diagnose::report_crash(static_cast<const ucontext_t*>(context), call_reader);
  pthread_sigmask(SIG_BLOCK, &crashes, nullptr);
}

void report_on_own_stack(const siginfo_t& info, void* context) {
  const HeldAddress held(info.si_code > 0 ? info.si_addr : nullptr);
  const stack::MappedStack room;
  if (room) room.run(report, context);
}

// Linux drops what is sent to the first process of a container, and abort() then goes on to a fault.
bool would_be_dropped(int signal, const siginfo_t& info) {
  return getpid() == 1 && info.si_code <= 0 && !(signal == SIGABRT && info.si_pid == 1);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  const Guard keeps_errno;
  // A program that found this handler by a raw system call means the default action by it.
  if (!processor::SignalFrame(static_cast<ucontext_t*>(context)).lies_at(__builtin_frame_address(0)))
    return die_on_return(signal, nullptr);
  if (getpid() == watched_process) {
    if (crashed) {
      diagnose::give_up_attempt();
    } else if (would_be_dropped(signal, *info)) {
      return;
    } else if (reporting.exchange(true)) {
      give_way_to_crash();
    } else {
      report_on_own_stack(*info, context);
    }
    diagnose::await_snapshot();
  }
  die_on_return(signal, info);
}

}  // namespace

void watch_for_crashes(diagnose::CallReader* read_call) {
  if (!stack::kMaySwitch) return;
  call_reader = read_call;
  watched_process = getpid();
  for (const int each : kSignals) stand_in_for_default(each);
  watch_this_thread();
}

void watch_this_thread() {
  CT_THREAD_LOCAL static bool asked = false;
  if (!watches_for_crashes() || std::exchange(asked, true)) return;
  if (stack_t own{}; sigaltstack(nullptr, &own) == 0 && (own.ss_flags & SS_DISABLE) != 0)
    PerThread<SignalStack>::get().take_signals();
}

void stop_watching_for_crashes() {
  if (watched_process.exchange(0) == 0) return;
  reporting = false;
  for (const int each : kSignals) {
    if (struct sigaction now{}; __sigaction(each, nullptr, &now) == 0 && is_crash_handler(now.sa_handler))
      __sigaction(each, &default_actions.at(each), nullptr);
  }
}

// By raw system calls, which are no cancellation points.
void give_way_to_crash() {
  constexpr timespec kSecond{1, 0};
  for (int seconds = 0; reporting && !crashed && seconds <= diagnose::kLongestReportSeconds; ++seconds)
    syscall(SYS_nanosleep, &kSecond, nullptr);
}

bool watches_for_crashes() { return watched_process != 0; }

bool is_crash_handler(sighandler_t handler) { return handler == our_action().sa_handler; }

struct sigaction default_action(int signal) {
  return default_actions.at(signal);
}

void stand_in_for_default(int signal) {
  struct sigaction found {};
  if (std::ranges::count(kSignals, signal) == 0 || __sigaction(signal, nullptr, &found) != 0 ||
      found.sa_handler != SIG_DFL) {
    return;
  }
  default_actions.at(signal) = found;
  const struct sigaction action = our_action();
  __sigaction(signal, &action, &found);
  // Another thread has just installed its own.
  if (found.sa_handler != SIG_DFL) __sigaction(signal, &found, nullptr);
}

}  // namespace cudatrace::instrument
