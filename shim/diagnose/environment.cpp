// Notices a change to a variable that the driver has already read.
#include <utility>

#include "diagnose/diagnose.h"
#include "evidence/records.h"
#include "explain/events.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::diagnose {

void check_environment() {
  static constinit std::atomic<unsigned> reported = 0;  // a bit for each setting
  const state::Startup* startup = state::startup();
  if (startup == nullptr) return;
  for (unsigned next_bit = 1; const state::Setting& now : state::current_settings()) {
    const unsigned bit = std::exchange(next_bit, next_bit * 2);
    const std::optional<std::string> before = startup->setting(now.name);
    if (now.value == before || (reported.fetch_or(bit) & bit) != 0) continue;
    report::publish(explain::env_after_init(
        {now.name, before, now.value, evidence::site_of(startup->stack), stack::capture()}));
  }
}

}  // namespace cudatrace::diagnose
