// A free, copy or memset that was refused for its address.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "driver/errors.h"
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

using driver::Trait;
using enum Placement::Kind;

struct Mistake {
  std::string what;
  std::string_view fix;
};

std::optional<Mistake> mistake_in_free(const Failure& failure, const Placement& where) {
  if (where.kind == freed) {
    return Mistake{describe(where), where.block.ended_with_context
                                        ? "It went with its context, as in a device reset, so do not free it"
                                        : "Free it only once, and not again"};
  }
  if (where.kind == inside && where.offset() != 0)
    return Mistake{describe(where), "Pass the address that the allocation returned"};
  if (where.kind == inside && (where.block.memory == Memory::pinned) != failure.has(Trait::of_host_memory))
    return Mistake{describe(where), "Use the free function that matches the allocation"};
  if (where.kind == inside || where.kind == null) return std::nullopt;
  return Mistake{describe(where), "Pass only an address that CUDA allocated"};
}

std::optional<Mistake> mistake_in_copy(const Failure& failure, const CallPointer& pointer) {
  const Placement& where = pointer.where;
  const std::uint64_t bytes = failure.bytes.value_or(0);
  if (where.kind == freed) return Mistake{describe(where), "Keep the memory until after the call"};
  if (where.kind == null) return Mistake{"null", "Check that the allocation succeeded before the call"};
  if (where.kind == past_end) return Mistake{describe(where), "Check the offset"};
  if (const std::uint64_t room = where.block.end() - where.address; where.kind == inside && bytes > room) {
    return Mistake{fmt::format("{}, so {} run {} past its end", describe(where), counted(bytes, "byte"),
                               counted(bytes - room, "byte")),
                   "Check the size, which counts bytes,"};
  }
  if (where.kind == inside || !pointer.must_be_device) return std::nullopt;
  return Mistake{
      describe(where) + ", where device memory is needed",
      failure.has(Trait::fills) ? "Pass a device address" : "Check the direction and the pointers"};
}

}  // namespace

std::optional<Cause> bad_pointer(const Failure& failure) {
  const bool frees = failure.has(Trait::frees);
  const bool refused =
      failure.code == CUDA_ERROR_INVALID_VALUE || failure.code == driver::kInvalidDevicePointer;
  if (!refused || !(frees || failure.has(Trait::copies) || failure.has(Trait::fills))) return std::nullopt;

  for (const CallPointer& pointer : failure.pointers) {
    const Placement& where = pointer.where;
    const auto mistake = frees ? mistake_in_free(failure, where) : mistake_in_copy(failure, pointer);
    if (!mistake) continue;
    const std::string_view role = frees                                       ? "address"
                                  : pointer.role == CallPointer::Role::source ? "source"
                                                                              : "destination";
    Cause cause{.id = FindingId::bad_pointer,
                .kind = fmt::format("{} {}", role, mistake->fix),
                .summary = fmt::format("{} failed because its {} {:#x} is {}", failure.described, role,
                                       where.address, mistake->what),
                .fix = fmt::format("{} at {}.", mistake->fix, failure.site.place)};
    if (where.kind == freed) cause.related.push_back({"freed at", where.block.freed.stack});
    if (where.block.made) cause.related.push_back({"allocated", where.block.made.stack});
    return cause;
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
