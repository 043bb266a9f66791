#include "instrument/last_look.h"

#include <algorithm>
#include <cstdlib>

#include <unistd.h>

#include "base/options.h"
#include "base/poll.h"
#include "diagnose/diagnose.h"
#include "diagnose/shield.h"
#include "diagnose/snapshots.h"
#include "evidence/fault_probe.h"
#include "instrument/guard_blocks.h"
#include "instrument/watchdog.h"
#include "state/startup.h"

namespace cudatrace::instrument {
namespace {

// The driver needs up to a few hundred milliseconds to learn of an illegal address.
constexpr Seconds kPatience{1.5};

void at_exit() noexcept {
  state::exiting = true;
  const state::Startup* startup = state::startup();
  if (startup != nullptr && startup->pid != getpid()) return;
  diagnose::shielded([] {
    let_watchdog_finish();
    diagnose::await_snapshot();
    diagnose::settle(0);
    for (const auto& context : state::all_contexts()) look_for_fault(*context);
    if (options().guard.on) guard::finish();
  });
}

}  // namespace

void look_for_fault(state::Context& context) {
  if (context.fault_reported) return;
  const auto streams = state::all_streams();
  const auto busy = [&](const auto& each) {
    return each->context.get() == &context && each->unfinished_count() != 0;
  };
  int fault = 0;
  poll_until(kPatience, [&] {
    const bool idle = std::ranges::none_of(streams, busy);
    // Idle streams prove nothing: work can be unmarked, and a marker kernel can get past a fault.
    fault = evidence::ask_for_fault(context.handle).value_or(0);
    return idle || fault != 0;
  });
  if (fault != 0) diagnose::report_fault(fault, nullptr);
}

// Exit handlers run in reverse order, and cudart has registered its own before it calls cuInit.
void look_again_at_exit() { std::atexit(at_exit); }

}  // namespace cudatrace::instrument
