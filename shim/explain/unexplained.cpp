// What is left to say of a fault that no explainer knows: what was seen, and the next step.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "driver/errors.h"
#include "explain/arguments.h"
#include "explain/explain.h"
#include "explain/next_step.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using enum Placement::Kind;

constexpr std::uint64_t kInt32Range = 1ULL << 31;

// What looks odd about an argument, where no address tells whether it mattered.
std::string oddity_of(const Fault& fault, const Work& work, const Pointer& pointer) {
  const Placement& where = pointer.where;
  const std::string name = name_of(work, pointer);
  if (where.kind == null) return name + " is null";
  if (where.kind == past_end && !pointer.offset) return name + " points past the end of an allocation";
  if (where.kind == host && !pointer.offset && work.kind == WorkKind::kernel && fault.reads_host_memory)
    return name + " points to ordinary host memory, though this GPU can read that";
  if (where.kind == reallocated)
    return fmt::format("{} was freed at {}, but its address has been allocated again", name,
                       where.block.freed.place);
  if (where.kind == freed_later && where.block.memory == Memory::pooled)
    return fmt::format("{} was freed at {}, too soon if that was on another stream", name,
                       where.block.freed.place);
  if (where.kind == inside && where.block.end() - where.address >= kInt32Range) {
    return fmt::format("{} points into an allocation of {}, large enough to overflow 32-bit indexing", name,
                       format_bytes(where.block.bytes));
  }
  return "";
}

Cause from_assertion(const Fault& fault, const Work& work) {
  const Assertion& assertion = fault.readings.assertions.front();
  return {.degree = Degree::unknown,
          .summary = describe_deed(fault, name_of(work)),
          .fix = fmt::format(
              "Check what is passed at {} against the assertion at {}:{}; cudatrace cannot tell which "
              "value broke it.{}",
              work.site().place, file_name(assertion.file), assertion.line, step_to_origin(fault))};
}

}  // namespace

Cause unexplained(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  if (!fault.readings.assertions.empty()) return from_assertion(fault, work);
  const std::string_view advice = driver::find_fault(fault.code)->advice;
  Cause cause{.degree = Degree::unknown, .summary = describe_deed(fault, name_of(work))};
  if (!advice.empty()) {
    cause.fix = fmt::format("{}.", advice);
  } else if (work.kind == WorkKind::copy) {
    cause.fix = fmt::format("Check both ends and the size of what is queued at {}.", work.site().place);
  } else if (!candidate.instruction.frames.empty()) {
    cause.fix = fmt::format("Check the instruction at {} against what is passed at {}.{}",
                            place_to_look(candidate), work.site().place, step_to_origin(fault));
  } else if (fault.code == CUDA_ERROR_ASSERT) {
    cause.fix = fmt::format(
        "Check what is passed at {} against the kernel's assertions; cudatrace did not hear which one "
        "failed. {}",
        work.site().place, step_to_line(fault, work));
  } else {
    cause.fix = "The evidence shows no cause. " + step_to_line(fault, work);
  }

  if (const std::optional<Touched> touched = touched_by(fault.readings)) {
    if (const std::string where = place_access(fault, work, *touched); !where.empty())
      cause.summary += ", " + where;
    if (const Block& block = fault.address.block; block.freed)
      cause.related = {{"freed at", block.freed.stack}, {"allocated", block.made.stack}};
  }
  for (const Pointer& each : work.pointers) {
    const std::string oddity = lacks_address(fault) && cause.rows.empty() ? oddity_of(fault, work, each) : "";
    if (!oddity.empty()) cause.rows = {{"a guess", oddity}};
  }
  return cause;
}

}  // namespace cudatrace::explain
