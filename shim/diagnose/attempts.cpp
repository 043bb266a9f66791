#include "diagnose/attempts.h"

#include <atomic>
#include <csetjmp>
#include <csignal>

#include <sys/syscall.h>
#include <unistd.h>

#include "diagnose/shield.h"

namespace cudatrace::diagnose {
namespace {

// Only one thread ever reports.
sigjmp_buf escape;
constinit std::atomic<bool> under_way = false;

}  // namespace

// glibc's timer functions allocate.
void attempt(int seconds, const std::function<void()>& step) {
  sigevent event{.sigev_signo = SIGABRT, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
  int timer = 0;
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0) return;
  if (sigsetjmp(escape, 1) == 0) {
    under_way = true;
    const itimerspec limit{.it_value = {seconds, 0}};
    if (syscall(SYS_timer_settime, timer, 0, &limit, nullptr) == 0) shielded(std::cref(step));
  }
  syscall(SYS_timer_delete, timer);
  under_way = false;
}

void give_up_attempt() {
  if (under_way) siglongjmp(escape, 1);
}

}  // namespace cudatrace::diagnose
