#include "checks/env_after_init.h"

#include <utility>

#include <fmt/core.h>

#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

std::string describe(const std::optional<std::string>& value) {
  return value ? fmt::format("\"{}\"", *value) : "unset";
}

}  // namespace

void check_environment() {
  static constinit std::atomic<unsigned> reported = 0;  // a bit for each setting
  const state::Startup* startup = state::startup();
  if (startup == nullptr) return;
  for (unsigned next_bit = 1; const state::Setting& now : state::current_settings()) {
    const unsigned bit = std::exchange(next_bit, next_bit * 2);
    const std::optional<std::string> before = startup->setting(now.name);
    if (now.value == before || (reported.fetch_or(bit) & bit) != 0) continue;
    const std::string place = stack::place(startup->stack);
    report::publish({
        .id = FindingId::env_after_init,
        .severity = Severity::warning,
        .summary = fmt::format(
            "{} changed from {} to {} after CUDA was initialised at {}, so this process ignores it", now.name,
            describe(before), describe(now.value), place),
        .fix = fmt::format("Set {} before {} runs, best of all in the shell.", now.name, place),
        .stack = startup->stack,
        .stack_label = "initialised",
        .related = {{"noticed by", stack::capture()}},
    });
  }
}

}  // namespace cudatrace::checks
