#include "explain/retry.h"

#include "base/text.h"
#include "explain/call_names.h"
#include "explain/slip.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using driver::Trait;

// Programs halve or quarter a request. Anything far smaller is another buffer.
constexpr std::uint64_t kMostShrinking = 16;

// A loop over several buffers, or a helper that is called for each, has one variable for them all.
bool shares_a_variable(const Attempt& failed, const Attempt& next) {
  return next.stack == failed.stack ? failed.has_succeeded : next.call_site == failed.call_site;
}

bool retries_allocation(const Attempt& failed, const Attempt& next) {
  // What the program allocates after it has caught the error may be for anything.
  if (failed.given_up || !next.traits.has(Trait::allocates) || next.device != failed.device ||
      next.traits.has(Trait::of_host_memory) != failed.traits.has(Trait::of_host_memory)) {
    return false;
  }
  // A framework's allocator comes back by another path and with another variable, but for the same line.
  const bool same_purpose = failed.raised ? next.call_site == failed.call_site
                                          : next.result == failed.result && !shares_a_variable(failed, next);
  if (!failed.bytes || !next.bytes) return same_purpose && next.call == failed.call;
  return *next.bytes == *failed.bytes ||
         (same_purpose && *next.bytes < *failed.bytes && *next.bytes >= *failed.bytes / kMostShrinking);
}

// An empty grid is a mistake in any loop, and the next turn of that loop is no retry. Nor is a launch with
// far fewer threads, which has other work.
bool retries_launch(const Attempt& failed, const Attempt& next) {
  const auto threads = [](const Attempt& of) {
    return static_cast<double>(volume(of.shape.grid)) * static_cast<double>(volume(of.shape.block));
  };
  return next.traits.has(Trait::launches) && threads(failed) != 0 && 2 * threads(next) >= threads(failed) &&
         !failed.kernel.empty() &&
         (bare_name(next.kernel) == bare_name(failed.kernel) ||
          (next.stack == failed.stack && failed.traits.has(Trait::from_chevrons)));
}

// A fallback fills the same variable, or asks for the name that was meant.
bool retries_lookup(const Attempt& failed, const Attempt& next) {
  return next.call == failed.call &&
         (next.result == failed.result || is_slip(bare_name(failed.kernel), bare_name(next.kernel)));
}

}  // namespace

std::string describe_retry(const Attempt& failed, const Attempt& next) {
  if (!failed.checked) return {};
  if (failed.of_library) {
    const bool again = next.call == failed.call && (failed.handles == 0 || next.handles == failed.handles);
    return again ? "the next " + next.call + " succeeded" : "";
  }
  if (failed.traits.has(Trait::allocates)) {
    if (!retries_allocation(failed, next)) return {};
    return next.bytes ? "a retry got " + format_bytes(*next.bytes) : "a retry succeeded";
  }
  if (failed.traits.has(Trait::loads_code)) {
    return next.traits.has(Trait::loads_code) ? "the program went on to load another image" : "";
  }
  if (failed.traits.has(Trait::launches)) {
    return retries_launch(failed, next) ? "it was launched again with " + describe_shape(next.shape) : "";
  }
  if (is_one_of(failed.call, kLookups))
    return retries_lookup(failed, next) ? "the program went on to look up another name" : "";
  // A loop that skips the samples which are not ready comes back with other events.
  if (is_one_of(failed.call, "EventElapsedTime") && next.stack == failed.stack)
    return "the same call succeeded later";
  // An address that is freed twice may well be allocated again in between.
  const bool again = next.call == failed.call && next.handles == failed.handles &&
                     (!failed.traits.has(Trait::copies) || next.bytes == failed.bytes) &&
                     !failed.traits.has(Trait::frees);
  return again ? "the next " + next.call + " succeeded" : "";
}

}  // namespace cudatrace::explain
