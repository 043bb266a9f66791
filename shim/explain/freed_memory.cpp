// Work that was given memory which had been freed, or was freed under it.
#include <fmt/core.h>
#include "explain/bad_handle.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

struct Blame {
  std::string because;
  std::string fix;
};

Blame word_free(const Work& work, const std::string& name, const Placement& where) {
  const Block& block = where.block;
  const std::string& place = block.freed.place;
  if (where.kind == freed_later) {
    return {fmt::format("{} was freed at {} while it may still have been running", name, place),
            fmt::format("Make the free at {} wait for the work queued at {}.", place, work.queued.place)};
  }
  if (block.ended_with_context)
    return {fmt::format("{} points into memory that {}", name, describe_loss(block)), advise_on_loss(block)};
  if (block.tensor) {
    return {fmt::format("{}{} points into {}", work.node ? "in the graph, " : "", name, describe(block)),
            fmt::format("Keep a reference to the {} made at {} for as long as {}.",
                        block.array ? "array" : "tensor", block.made.place,
                        work.node ? "the graph is replayed, or capture again" : "its address is in use")};
  }
  if (work.node) {
    return {fmt::format("the graph still holds {}, an address that was freed at {}", name, place),
            fmt::format("Keep the memory freed at {} for as long as the graph is replayed, or capture again.",
                        place)};
  }
  return {fmt::format("{} points into memory that was freed at {}", name, place),
          fmt::format("Move the free at {} to after the last use, or allocate again before {}.", place,
                      work.site().place)};
}

Cause blame_free(const Fault& fault, const Work& work, const std::string& name, const Placement& where,
                 Degree degree) {
  Blame blame = word_free(work, name, where);
  Cause cause = because(fault, work, degree, blame.because, std::move(blame.fix));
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
