// Programs with handlers of their own for a crash's signals. The argument says whether they install them
// "before" or "after" their first use of CUDA.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>

#include <sys/syscall.h>

#include "crashes.h"
#include "scenario.h"

namespace {

using Handler = void(int, siginfo_t*, void*);

struct sigaction old_action;
sigjmp_buf recovery;

void around_cuda(void (*install)()) {
  if (std::string_view(argument()) == "after") use_cuda();
  install();
  use_cuda();
}

void install(Handler* handler, unsigned flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaction(SIGSEGV, &action, &old_action);
}

void show_action(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  SHOW(action.sa_handler == SIG_DFL);
  SHOW(action.sa_flags);
  SHOW(sigismember(&action.sa_mask, SIGINT));
}

// With the kernel's layout, of which the handler comes first.
struct KernelAction {
  sighandler_t handler;
  unsigned long rest[3];
};
KernelAction real_action(int number) {
  KernelAction action{};
  syscall(SYS_rt_sigaction, number, nullptr, &action, 8);
  return action;
}

}  // namespace

SCENARIO(actions_are_asked_for) {
  use_cuda();
  for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
    show_action(number);
    SHOW(signal(number, SIG_IGN) == SIG_DFL);
    SHOW(signal(number, SIG_DFL) == SIG_IGN);
    show_action(number);
    SHOW(sysv_signal(number, SIG_DFL) == SIG_DFL);
    show_action(number);
  }
}

SCENARIO(no_handler_without_cuda) {
  signal(SIGSEGV, SIG_DFL);
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  SHOW(stack.ss_flags);
  SHOW(real_action(SIGSEGV).handler == SIG_DFL);
  use_cuda();
  in_child([] { SHOW(real_action(SIGSEGV).handler == SIG_DFL); });
}

// A report takes over the other signals, which shows that it has begun.
SCENARIO(main_ends_during_the_report) {
  signal(SIGFPE, SIG_IGN);
  volatile int* counts = hidden_ints();
  std::thread([=] {
    counts[0] = 1;  // CAUSE
  }).detach();
  while (real_action(SIGFPE).handler == SIG_IGN) std::this_thread::yield();
}

SCENARIO(handler_recovers_by_mprotect) {
  around_cuda([] {
    install([](int, siginfo_t* info, void*) { mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE); });
  });
  SHOW(*static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

SCENARIO(handler_recovers_by_longjmp) {
  around_cuda([] { install([](int, siginfo_t*, void*) { siglongjmp(recovery, 1); }); });
  if (sigsetjmp(recovery, 1) == 0) SHOW(*hidden_ints());
  sigaction(SIGSEGV, &old_action, nullptr);
  show_action(SIGSEGV);
}

SCENARIO(handler_only_replaces_the_default) {
  around_cuda([] {
    sigaction(SIGSEGV, nullptr, &old_action);
    if (old_action.sa_handler == SIG_DFL) install([](int, siginfo_t*, void*) { _exit(7); });
  });
  SHOW(*hidden_ints());
}

SCENARIO(handler_runs_once) {
  around_cuda([] { install([](int number, siginfo_t*, void*) { SHOW(number); }, SA_RESETHAND); });
  SHOW(*hidden_ints());
}

SCENARIO(handler_chains) {
  around_cuda([] {
    install([](int number, siginfo_t* info, void* context) {
      SHOW(number);
      if ((old_action.sa_flags & SA_SIGINFO) != 0) return old_action.sa_sigaction(number, info, context);
      SHOW(sigaction(number, &old_action, nullptr));
    });
  });
  SHOW(*hidden_ints());  // CAUSE
}

SCENARIO(handler_raises_again) {
  around_cuda([] {
    signal(SIGSEGV, [](int number) {
      SHOW(number);
      signal(number, SIG_DFL);
      raise(number);
    });
  });
  SHOW(*hidden_ints());  // CAUSE
}

SCENARIO(handler_aborts) {
  around_cuda([] { signal(SIGSEGV, [](int) { std::abort(); }); });
  SHOW(*hidden_ints());  // CAUSE
}

SCENARIO(handler_chains_past_libc) {
  around_cuda([] {
    static const sighandler_t found = real_action(SIGSEGV).handler;
    signal(SIGSEGV, [](int number) { found == SIG_DFL ? void(signal(number, SIG_DFL)) : found(number); });
  });
  SHOW(*hidden_ints());
}
