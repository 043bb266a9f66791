// A check of the last error blames work that is not at fault.
#include <fmt/core.h>
#include "explain/events.h"

namespace cudatrace::explain {

Finding stale_error(const StaleError& evidence) {
  const Failure& left = evidence.left;
  return {
      .id = FindingId::stale_error,
      .summary = fmt::format(
          "{} at {} returned {} (error {}), which {} left behind at {}; {} is not at fault", evidence.check,
          evidence.checked.place, left.call.error, left.call.code, left.call.name, left.site.place,
          evidence.kernel.empty()
              ? "the work in between"
              : (evidence.kernel == left.kernel ? "the later launch of " : "the kernel ") +
                    stack::short_name(evidence.kernel)),
      .fix = fmt::format(
          "Handle the failure at {} or, if it is harmless, clear it there with cudaGetLastError().",
          left.site.place),
      .module = left.caller,
      .details = {{"runtime", evidence.runtime + ", the only copy of cudart that can clear this error"}},
      .stack = left.site.stack,
      .stack_label = "left at",
      .related = {{"noticed by", evidence.checked.stack, evidence.check}},
  };
}

}  // namespace cudatrace::explain
