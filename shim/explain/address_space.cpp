// A reservation failed for want of addresses, which the driver words as a want of memory.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> address_space(const Failure& failure) {
  if (failure.code != CUDA_ERROR_OUT_OF_MEMORY || !failure.has(driver::Trait::reserves)) return std::nullopt;
  return Cause{
      .id = FindingId::out_of_memory,
      .kind = "addresses",
      .summary =
          fmt::format("{} could not reserve {} of address space, which says nothing about the GPU's memory",
                      failure.described, format_bytes(failure.bytes.value_or(0))),
      .fix = fmt::format("Raise the limit on address space (ulimit -v) or reserve less at {}{}.",
                         failure.site.place,
                         failure.shortage && failure.shortage->by_pytorch
                             ? "; expandable_segments reserves more than the GPU's size for each stream"
                             : "")};
}

}  // namespace cudatrace::explain
