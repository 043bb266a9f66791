// A 32-bit offset wrapped around, so that the access lies before a buffer too large for it.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::uint64_t kInt32Values = 1ULL << 32;

// The size of the elements whose offset, had it not wrapped, would lie inside the buffer.
std::optional<std::uint64_t> wrapped_unit(const Work& work, const Pointer& pointer, const Touched& touched) {
  const Placement& where = pointer.where;
  if (where.kind != Placement::Kind::inside || touched.address >= where.address) return std::nullopt;
  const std::uint64_t before = where.address - touched.address;
  const std::uint64_t typed = pointee_of(work, pointer).size;
  for (const std::uint64_t size : {1, 2, 4, 8, 16}) {
    // The kernel may count bytes, whatever its type.
    if (size > 1 && typed > 1 && size != typed) continue;
    const bool reachable = before < size * kInt32Values / 2 + touched.within;
    if (reachable && touched.address + size * kInt32Values < where.block.end()) return size;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> wrap_around(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  const Work& work = candidate.work;
  for (const Pointer& each : work.pointers) {
    const std::optional<std::uint64_t> size = touched ? wrapped_unit(work, each, *touched) : std::nullopt;
    if (!size) continue;
    const std::uint64_t before = each.where.address - touched->address;
    Cause cause = because(
        fault, work, Degree::inferred,
        fmt::format("a 32-bit offset wrapped around: the address is {} before {}, which has {} behind it",
                    format_bytes(before), name_of(work, each),
                    format_bytes(each.where.block.end() - each.where.address)),
        fmt::format("Compute the offsets of the kernel launched at {} in 64 bits (int64), widening each "
                    "index before it "
                    "is multiplied.",
                    work.site().place));
    cause.rows = {
        {"evidence", fmt::format("an offset of about {} steps of {} lies inside that buffer, and as an int32 "
                                 "it leads to that address",
                                 format_count(kInt32Values - before / *size), counted(*size, "byte"))}};
    return cause;
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
