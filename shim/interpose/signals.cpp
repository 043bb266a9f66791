// The hooks on the calls that set a signal's action. The program sees the default action where the crash
// handler stands in for it, so it never chains to that handler, and its own are installed as they are.
#include <csignal>

#include "instrument/crash_handler.h"
#include "interpose/next.h"

namespace {

namespace instrument = cudatrace::instrument;
using cudatrace::interpose::Next;

using Signal = sighandler_t(int, sighandler_t);
constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<Signal> next_signal("signal");
constinit Next<Signal> next_sysv_signal("__sysv_signal");
constinit Next<Signal> next_sigset("sigset");

// They are called in signal handlers, where a lookup could wait for the loader's lock for ever.
[[gnu::constructor]] void look_up_early() {
  next_sigaction.get();
  next_signal.get();
  next_sysv_signal.get();
  next_sigset.get();
}

sighandler_t set_handler(Next<Signal>& next, int number, sighandler_t handler) {
  const sighandler_t before = next.get()(number, handler);
  if (!instrument::watches_for_crashes()) return before;
  if (handler == SIG_DFL) instrument::stand_in_for_default(number);
  return instrument::is_crash_handler(before) ? SIG_DFL : before;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones.
#pragma GCC visibility push(default)
extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* before) noexcept {
  const int result = next_sigaction.get()(number, action, before);
  if (result != 0 || !instrument::watches_for_crashes()) return result;
  if (before != nullptr && instrument::is_crash_handler(before->sa_handler))
    *before = instrument::default_action(number);
  if (action != nullptr) instrument::stand_in_for_default(number);
  return result;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_signal, number, handler);
}

sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_sysv_signal, number, handler);
}

sighandler_t sigset(int number, sighandler_t handler) noexcept {
  return set_handler(next_sigset, number, handler);
}

sighandler_t bsd_signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_signal, number, handler);
}

sighandler_t sysv_signal(int number, sighandler_t handler) noexcept {
  return set_handler(next_sysv_signal, number, handler);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
