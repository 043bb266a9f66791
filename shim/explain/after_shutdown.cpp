// The program calls CUDA while it exits, after CUDA has gone.
#include <cuda.h>
#include <fmt/core.h>
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> after_shutdown(const Failure& failure) {
  if (failure.code != CUDA_ERROR_DEINITIALIZED) return std::nullopt;
  return Cause{.id = FindingId::after_shutdown,
               .summary = fmt::format("{} at {} was called during exit, after CUDA had shut down (error 4)",
                                      failure.described, failure.site.place),
               .fix = fmt::format(
                   "Release the object behind {} before main returns, or let its destructor accept error 4.",
                   failure.site.place),
               .severity = Severity::warning,
               .scope = "shutdown"};
}

}  // namespace cudatrace::explain
