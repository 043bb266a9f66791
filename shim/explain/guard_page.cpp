// An access to the unmapped addresses beside a guarded block, or to one in quarantine.
#include <fmt/core.h>
#include <algorithm>
#include "base/text.h"
#include "explain/arguments.h"
#include "explain/bounds.h"
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

// A block's own pages reach up to 2 MiB beyond it on its unguarded side, and the gap as far again.
constexpr std::uint64_t kBeside = 4 << 20;
// Many threads overrun at once, and the driver tells the page of any one. Further off, a wild index is as
// likely.
constexpr std::uint64_t kClose = 64 << 10;

// The driver tells only the page.
std::string how_far(const Block& block, const Touched& touched) {
  const bool before = touched.address < block.address;
  const std::uint64_t last = touched.address + touched.within - 1;
  const std::uint64_t least =
      before ? block.address - std::min(last, block.address) : touched.address - block.end();
  const std::uint64_t most = before ? block.address - touched.address : last - block.end();
  const std::string distance = least == most ? counted(least, "byte")
                               : least <= 1
                                   ? "at most " + format_bytes(touched.within)
                                   : fmt::format("{} to {}", format_count(least), counted(most, "byte"));
  return distance + (before ? " before the start of" : " past the end of");
}

bool writes(const Fault& fault) {
  return !fault.readings.pages.empty() && fault.readings.pages.front().kind == AccessKind::write;
}

// What knows the index says more than the distance does.
std::optional<Cause> by_index(const Fault& fault, const Candidate& candidate) {
  for (FaultExplainer* other : {bad_index, wrap_around}) {
    if (std::optional<Cause> cause = other(fault, candidate)) return cause;
  }
  return std::nullopt;
}

std::optional<Cause> beside_argument(const Fault& fault, const Candidate& candidate, const Touched& touched) {
  const Work& work = candidate.work;
  const auto [nearest, gap] = nearest_argument(work, touched);
  if (nearest == nullptr || gap >= kBeside) return std::nullopt;
  const Block& block = nearest->where.block;
  const Pointer* pointer = pointer_into(work, block, writes(fault));
  if (pointer == nullptr) pointer = nearest;
  if (!block.guarded || pointer->where.kind == freed || touched.meets(block)) return std::nullopt;

  const Advice advice =
      touched.address >= block.end()
          ? advise_on_overrun(work, *pointer, touched.address)
          : Advice{fmt::format("Keep the offsets that {} uses on {} from going below {}.",
                               name_of(work) + " at " + work.site().place, name_of(work, *pointer),
                               pointer->where.offset() == 0 ? "0" : "the start of its buffer")};
  // Just past the end, an argument that would lead there as an index is as likely to be a length.
  const bool has_length =
      gap < kClose && bad_index({.code = fault.code, .readings = fault.readings}, candidate);
  std::optional<Cause> cause = advice.from_values || has_length ? std::nullopt : by_index(fault, candidate);
  if (!cause) {
    cause = because(fault, work, gap < kClose ? Degree::seen : Degree::inferred,
                    fmt::format("it went {} {}", how_far(block, touched), name_block(block, work, pointer)),
                    advice.fix);
    cause->base = *pointer;
  }
  if (cause->related.empty() && cause->base)
    cause->related = {{"allocated", cause->base->where.block.made.stack}};
  return cause;
}

Cause in_quarantine(const Fault& fault, const Work& work, const Placement& where) {
  const Block& block = where.block;
  const Pointer* pointer = pointer_into(work, block, false);
  const std::string name = name_block(block, work, pointer);
  const std::string& freed_at = block.freed.place;
  const std::string& queued_at = work.queued.place;
  Cause cause =
      where.kind == freed
          ? because(
                fault, work, Degree::inferred,
                fmt::format("it kept an address in {}, which was freed at {}", name, freed_at),
                fmt::format(
                    "Keep the memory freed at {} until after {}, or renew the address that was stored; no "
                    "argument holds it.",
                    freed_at, work.site().place))
          : because(fault, work, pointer != nullptr ? Degree::seen : Degree::inferred,
                    fmt::format("{} was freed at {} before this work had finished", name, freed_at),
                    block.tensor && !block.array
                        ? fmt::format(
                              "Call record_stream() on that tensor with the stream used at {}, or wait for "
                              "that stream before {}.",
                              queued_at, freed_at)
                        : fmt::format("Make the free at {} wait for the work queued at {}.", freed_at,
                                      queued_at));
  cause.related = {{"freed at", block.freed.stack}, {"allocated", block.made.stack}};
  return cause;
}

// No argument leads there. A pointer that was stored in memory may, or a wild index may have landed by
// chance.
std::optional<Cause> beside_stranger(const Fault& fault, const Work& work, const Block& block,
                                     const Touched& touched) {
  const std::uint64_t gap =
      touched.address < block.address ? block.address - touched.address : touched.address - block.end();
  if (gap >= kClose) return std::nullopt;
  Cause cause =
      because(fault, work, Degree::inferred,
              fmt::format("it went {} {}", how_far(block, touched), name_block(block, work, nullptr)),
              fmt::format("Keep the work at {} within the {} made at {}; no argument leads there, so look "
                          "at the pointers that it reads from memory.",
                          work.site().place, counted(block.bytes, "byte"), block.made.place));
  cause.related = {{"allocated", block.made.stack}};
  return cause;
}

}  // namespace

std::optional<Cause> guard_page(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  if (!touched) return std::nullopt;
  const Work& work = candidate.work;
  const Placement& around = candidate.guarded;
  const bool gone = around.block.freed && touched->meets(around.block);
  if (gone && pointer_into(work, around.block, false) != nullptr) return in_quarantine(fault, work, around);
  if (std::optional<Cause> cause = gone ? std::nullopt : beside_argument(fault, candidate, *touched))
    return cause;

  // This would fit any candidate alike, so it must not keep one that has ended under suspicion.
  if (!around.block.guarded || candidate.standing != Candidate::Standing::running ||
      by_index(fault, candidate))
    return std::nullopt;
  if (gone) return in_quarantine(fault, work, around);
  return touched->meets(around.block) ? std::nullopt : beside_stranger(fault, work, around.block, *touched);
}

}  // namespace cudatrace::explain
