// Work whose memory was given to another stream's work too, with nothing to order the two.
#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

// "fill, queued at app.cu:7 on stream 0x10,".
std::string name_with_place(const Work& work) {
  return fmt::format("{}, queued at {} on {},", name_of(work), work.queued.place, work.stream);
}

Cause recycled(const Fault& fault, const Work& work, const Rival& rival) {
  const Block& block = rival.shared.where.block;
  Cause cause = because(
      fault, work, Degree::inferred,
      fmt::format(
          "{} was freed at {} before the work had finished, and {} was given that memory with nothing to "
          "order the two",
          name_of(work, rival.shared), rival.freed.place, name_with_place(rival.work)),
      block.tensor
          ? fmt::format("Call record_stream() on the tensor made at {}, with the stream that uses it at {}, "
                        "or keep the tensor until that stream has been waited for.",
                        block.made.place, work.queued.place)
          : fmt::format("Make the free at {} wait for the work queued at {}, or free on that work's stream.",
                        rival.freed.place, work.queued.place));
  cause.related = {{"freed at", rival.freed.stack}, {"reused at", rival.work.queued.stack}};
  return cause;
}

// Whether the cause found its bad value behind this pointer, as in "element 3 of argument 1 is 1003".
bool holds_bad_value(const Cause& cause, const Work& work, const Pointer& pointer) {
  const std::string phrase = fmt::format(" of {} is ", name_of(work, pointer));
  return contains(cause.summary, phrase) ||
         std::ranges::any_of(cause.rows, [&](const Detail& row) { return contains(row.text, phrase); });
}

// A pointer that is not const need not be written through, so the value's own fix stays.
Cause overwritten(Cause cause, const Work& work, const Rival& rival) {
  cause.summary += fmt::format("; {} may have been writing {}, and nothing ordered the two",
                               name_with_place(rival.work), name_of(work, rival.shared));
  cause.fix = fmt::format(
      "If the work at {} writes that buffer, order it and the work at {} with an event; if not, "
      "{}{}",
      rival.work.queued.place, work.queued.place, lower_case(cause.fix.substr(0, 1)), cause.fix.substr(1));
  cause.related.insert(cause.related.begin(), {"unordered", rival.work.queued.stack});
  return cause;
}

// What would be blamed without the race, of the causes that show where the bad value lay.
std::optional<Cause> plain_cause(const Fault& fault, Candidate candidate) {
  for (Pointer& each : candidate.work.pointers) {
    if (each.where.kind == Placement::Kind::freed_later) each.where.kind = Placement::Kind::inside;
  }
  for (FaultExplainer* explainer : {asserted_index, device_stack, bad_index, overrun}) {
    if (std::optional<Cause> cause = explainer(fault, candidate); cause && cause->degree != Degree::unknown)
      return cause;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> stream_race(const Fault& fault, const Candidate& candidate) {
  if (candidate.rivals.empty()) return std::nullopt;
  const Work& work = candidate.work;
  const std::optional<Cause> plain = plain_cause(fault, candidate);
  const auto is_to_blame = [&](const Rival& rival) {
    return plain && holds_bad_value(*plain, work, rival.shared);
  };
  for (const Rival& rival : candidate.rivals) {
    if (rival.freed && (!plain || is_to_blame(rival))) return recycled(fault, work, rival);
  }
  const auto writer = std::ranges::find_if(candidate.rivals, is_to_blame);
  if (writer != candidate.rivals.end()) return overwritten(*plain, work, *writer);
  // The other explainers would pass over a base that has been freed since.
  return plain && plain->base && plain->base->where.block.freed ? plain : std::nullopt;
}

}  // namespace cudatrace::explain
