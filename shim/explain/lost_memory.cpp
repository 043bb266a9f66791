// A free, copy or memset of memory that went with its context.
#include <cuda.h>
#include <fmt/core.h>

#include "driver/errors.h"
#include "explain/bad_handle.h"
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> lost_memory(const Failure& failure) {
  using driver::Trait;
  const bool frees = failure.has(Trait::frees);
  const bool refused =
      failure.code == CUDA_ERROR_INVALID_VALUE || failure.code == driver::kInvalidDevicePointer;
  if (!refused || !(frees || failure.has(Trait::copies) || failure.has(Trait::fills))) return std::nullopt;
  for (const CallPointer& pointer : failure.pointers) {
    const Block& block = pointer.where.block;
    if (pointer.where.kind != Placement::Kind::freed || !block.ended_with_context) continue;
    const std::string_view role = frees                                       ? "address"
                                  : pointer.role == CallPointer::Role::source ? "source"
                                                                              : "destination";
    return Cause{
        .id = FindingId::bad_pointer,
        .summary =
            fmt::format("{} failed because its {} {:#x}, in an allocation made at {}, {}", failure.described,
                        role, pointer.where.address, block.made.place, describe_loss(block)),
        .fix = frees ? fmt::format("Move the reset at {} to after the free at {}, or leave the free out: the "
                                   "memory is gone already.",
                                   block.freed.place, failure.site.place)
                     : advise_on_loss(block),
        .related = {{"freed at", block.freed.stack}, {"allocated", block.made.stack}},
        .scope = fmt::format("ended at {}", static_cast<unsigned>(block.freed.stack))};
  }
  return std::nullopt;
}

std::string describe_loss(const Block& block) {
  return "died with its context, which was reset or destroyed at " + block.freed.place;
}

std::string advise_on_loss(const Block& block) {
  return fmt::format("Move the reset at {} to after the last use, or allocate the memory again after it.",
                     block.freed.place);
}

}  // namespace cudatrace::explain
