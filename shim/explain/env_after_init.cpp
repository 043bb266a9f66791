// A variable was set too late to count.
#include <fmt/core.h>
#include "explain/events.h"

namespace cudatrace::explain {

Finding env_after_init(const LateSetting& evidence) {
  const auto quoted = [](const auto& value) { return value ? fmt::format("\"{}\"", *value) : "unset"; };
  const std::string& place = evidence.initialised.place;
  return {
      .id = FindingId::env_after_init,
      .severity = Severity::warning,
      .summary =
          fmt::format("{} changed from {} to {} after CUDA was initialised at {}, so this process ignores it",
                      evidence.name, quoted(evidence.before), quoted(evidence.now), place),
      .fix = fmt::format("Set {} before {} runs, best of all in the shell.", evidence.name, place),
      .stack = evidence.initialised.stack,
      .stack_label = "initialised",
      .related = {{"noticed by", evidence.noticed}},
  };
}

}  // namespace cudatrace::explain
