// An access at an address that its size does not divide.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::uint64_t kWidestAccess = 16;

std::uint64_t alignment_of(std::uint64_t address) { return address & (0 - address); }

Cause blame_argument(const Fault& fault, const Work& work, const Pointer& pointer, Degree degree) {
  const std::uint64_t actual = alignment_of(pointer.where.address);
  const std::uint64_t needed = pointee_of(work, pointer).size;
  const std::string name = name_of(work, pointer);
  Cause cause = because(
      fault, work, degree,
      fmt::format("{} is aligned to only {}{}", name, counted(actual, "byte"),
                  needed > actual ? fmt::format(", and its type needs {}", needed) : ""),
      fmt::format("Pass a multiple of {} as {} at {}, or use narrower loads and stores where it is none.",
                  needed > actual ? needed : kWidestAccess, name, work.site().place));
  cause.rows = {
      {"evidence", fmt::format("{} is {:#x}, {}", name, pointer.where.address, describe(pointer.where))}};
  return cause;
}

// The argument that lies closest below an address, in the same allocation.
const Pointer* base_of(const Work& work, std::uint64_t address) {
  const Pointer* base = nullptr;
  for (const Pointer& each : work.pointers) {
    const Placement& where = each.where;
    if (where.in_block() && where.address <= address && address < where.block.end() &&
        (base == nullptr || where.address > base->where.address)) {
      base = &each;
    }
  }
  return base;
}

// Without the address, only an argument that its own type does not fit is worth blaming.
std::optional<Cause> from_arguments(const Fault& fault, const Work& work) {
  for (const Pointer& each : work.pointers) {
    if (each.where.in_block() && alignment_of(each.where.address) < pointee_of(work, each).size)
      return blame_argument(fault, work, each, Degree::inferred);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> misaligned(const Fault& fault, const Candidate& candidate) {
  if (fault.code != CUDA_ERROR_MISALIGNED_ADDRESS) return std::nullopt;
  const Work& work = candidate.work;
  const WarpError* warp = warp_error(fault, WarpTrouble::misaligned);
  if (warp == nullptr || warp->address == 0) return from_arguments(fault, work);

  const std::uint64_t actual = alignment_of(warp->address);
  const Pointer* base = base_of(work, warp->address);
  if (base != nullptr && alignment_of(base->where.address) == actual && actual < kWidestAccess) {
    const bool plain = base->where.address == warp->address || pointee_of(work, *base).size > actual;
    return blame_argument(fault, work, *base, plain ? Degree::seen : Degree::inferred);
  }
  const std::string what =
      base != nullptr ? fmt::format("byte {} of {}", format_count(warp->address - base->where.address),
                                    name_of(work, *base))
      : warp->space == MemorySpace::shared ? fmt::format("address {:#x} in shared memory", warp->address)
                                           : fmt::format("{:#x}", warp->address);
  return because(
      fault, work, Degree::seen, fmt::format("{} is aligned to only {}", what, counted(actual, "byte")),
      fmt::format(
          "Make the byte offset that the kernel adds ({}) a multiple of the size that it loads or stores.",
          place_to_look(candidate)));
}

}  // namespace cudatrace::explain
