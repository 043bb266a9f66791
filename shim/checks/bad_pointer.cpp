// bad-pointer: a free, copy or memset that was refused for its address.
#include <fmt/core.h>

#include "base/text.h"
#include "checks/failure.h"
#include "checks/placement.h"
#include "driver/errors.h"

namespace cudatrace::checks {
namespace {

using enum Placement::Kind;

struct Mistake {
  std::string what;
  std::string_view fix;
};

std::optional<Mistake> mistake_in_free(const Failure& failure, const Placement& where) {
  if (where.kind == freed) {
    return Mistake{where.describe(), where.allocation.ended_with_context
                                         ? "It went with its context, as in a device reset, so do not free it"
                                         : "Free it only once, and not again"};
  }
  if (where.kind == inside && where.offset() != 0) {
    return Mistake{where.describe(), "Pass the address that the allocation returned"};
  }
  if (where.kind == inside && (where.allocation.memory == state::Memory::pinned) != failure.named("Host")) {
    return Mistake{where.describe(), "Use the free function that matches the allocation"};
  }
  if (where.kind == inside || where.kind == null) return std::nullopt;
  return Mistake{where.describe(), "Pass only an address that CUDA allocated"};
}

std::optional<Mistake> mistake_in_copy(const Failure& failure, const PointerArgument& pointer,
                                       const Placement& where) {
  const std::uint64_t bytes = failure.bytes.value_or(0);
  if (where.kind == freed) return Mistake{where.describe(), "Keep the memory until after the call"};
  if (where.kind == null) return Mistake{"null", "Check that the allocation succeeded before the call"};
  if (where.kind == past_end) return Mistake{where.describe(), "Check the offset"};
  if (where.kind == inside && !where.allocation.holds(where.address, bytes)) {
    return Mistake{fmt::format("{}, so {} run {} past its end", where.describe(), counted(bytes, "byte"),
                               counted(where.offset() + bytes - where.allocation.bytes, "byte")),
                   "Check the size, which counts bytes,"};
  }
  if (where.kind != inside && (contains(pointer.name, "Device") || pointer.name == "devPtr")) {
    return Mistake{
        where.describe() + ", where device memory is needed",
        failure.named("Memset") ? "Pass a device address" : "Check the direction and the pointers"};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> check_pointer(const Failure& failure) {
  const bool frees = failure.named("Free");
  const bool refused =
      failure.code == CUDA_ERROR_INVALID_VALUE || failure.code == driver::kInvalidDevicePointer;
  if (!refused || !(frees || failure.named("Memcpy") || failure.named("Memset"))) return std::nullopt;

  for (const PointerArgument& pointer : failure.pointers) {
    const Placement where = place_address(pointer.value, state::next_tick());
    const auto mistake = frees ? mistake_in_free(failure, where) : mistake_in_copy(failure, pointer, where);
    if (!mistake) continue;
    const std::string_view role = frees                             ? "address"
                                  : pointer.name.starts_with("src") ? "source"
                                                                    : "destination";
    Finding finding =
        failure.finding(FindingId::bad_pointer,
                        fmt::format("{} failed because its {} {:#x} is {}", failure.describe_call(), role,
                                    pointer.value, mistake->what),
                        fmt::format("{} at {}.", mistake->fix, stack::place(failure.stack)));
    if (where.kind == freed) finding.related.push_back({"freed at", where.allocation.freed_at});
    if (where.allocation.stack != StackId::none)
      finding.related.push_back({"allocated", where.allocation.stack});
    return finding;
  }
  return std::nullopt;
}

}  // namespace cudatrace::checks
