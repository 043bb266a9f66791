// Work that was given memory which had been freed, or was freed under it.
#include <fmt/core.h>
#include "explain/bad_handle.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

Cause blame_free(const Fault& fault, const Work& work, const std::string& name, const Placement& where,
                 Degree degree) {
  const std::string& place = where.block.freed.place;
  Cause cause =
      where.kind != freed_later && where.block.ended_with_context
          ? because(fault, work, degree,
                    fmt::format("{} points into memory that {}", name, describe_loss(where.block)),
                    advise_on_loss(where.block))
      : where.kind == freed_later
          ? because(
                fault, work, degree,
                fmt::format("{} was freed at {} while it may still have been running", name, place),
                fmt::format("Make the free at {} wait for the work queued at {}.", place, work.queued.place))
      : work.node
          ? because(fault, work, degree,
                    fmt::format("the graph still holds {}, an address that was freed at {}", name, place),
                    fmt::format(
                        "Keep the memory freed at {} for as long as the graph is replayed, or capture again.",
                        place))
          : because(fault, work, degree,
                    fmt::format("{} points into memory that was freed at {}", name, place),
                    fmt::format("Move the free at {} to after the last use, or allocate again before {}.",
                                place, work.site().place));
  cause.related = {{"freed at", where.block.freed.stack}, {"allocated", where.block.made.stack}};
  return cause;
}

// A plain free waits for the GPU, and a pooled one in the work's own stream waits its turn.
bool is_suspicious(const Placement& where) {
  return where.kind == freed || (where.kind == freed_later && where.block.memory == Memory::mapped);
}

}  // namespace

std::optional<Cause> freed_memory(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  const std::optional<Touched> touched = touched_by(fault.readings);
  for (const Pointer& each : work.pointers) {
    const Placement& where = each.where;
    if (touched && where.block.freed && touched->meets(where.block))
      return blame_free(fault, work, name_of(work, each), where, Degree::seen);
    if (lacks_address(fault) && is_suspicious(where))
      return blame_free(fault, work, name_of(work, each), where, Degree::inferred);
  }
  if (!touched || !fault.address.block.freed) return std::nullopt;
  const Block& block = fault.address.block;
  const auto stored = find_stored_pointer(fault, work, block.address, block.end());
  return stored ? std::optional(blame_free(fault, work, stored->name, fault.address, Degree::inferred))
                : std::nullopt;
}

}  // namespace cudatrace::explain
