// Work that slipped past a capture.
#include <fmt/core.h>
#include "explain/events.h"
#include "explain/wording.h"

namespace cudatrace::explain {

// A launch that names no stream was most likely meant for the graph. Other streams are chosen on purpose,
// as by libraries that prepare their own state.
bool is_alarming(const Escape& evidence) {
  return evidence.on_default_stream &&
         (evidence.work.kind == WorkKind::kernel || evidence.caller_owner != Owner::nvidia);
}

Finding capture_escaped(const Escape& evidence) {
  const Work& work = evidence.work;
  const bool alarming = is_alarming(evidence);
  return {
      .id = FindingId::capture_escaped,
      .severity = alarming ? Severity::warning : Severity::note,
      .summary =
          fmt::format("{} ran at once on {} during a capture, so replays of the graph will leave it out",
                      name_of(work), evidence.on_default_stream ? "the default stream" : "another stream"),
      .fix = alarming ? fmt::format("Pass the capturing stream to the launch at {}.", work.queued.place)
                      : "Nothing needs fixing if that work is meant to run only once.",
      .kernel = work.code.name,
      .module = evidence.caller,
      .launch = work.launch != 0 ? std::optional(work.launch) : std::nullopt,
      .stack = work.queued.stack,
      .stack_label = "launched at",
      .related = {beginning_of(evidence.capture)},
  };
}

}  // namespace cudatrace::explain
