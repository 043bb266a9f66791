// A driver call on a thread that has no current context.
#include <cuda.h>
#include <fmt/core.h>
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> no_context(const Failure& failure) {
  if (failure.code != CUDA_ERROR_INVALID_CONTEXT || !failure.lacks_context) return std::nullopt;
  Cause cause{.id = FindingId::no_context,
              .summary = fmt::format("{} failed because thread {} has no current CUDA context (error 201)",
                                     failure.described, failure.thread),
              .fix = fmt::format(
                  "Call cuCtxSetCurrent or cudaSetDevice on this thread before {}{}.", failure.site.place,
                  failure.context_thread != 0 ? ", and pin a goroutine or task to its thread" : "")};
  if (failure.context_thread != 0) {
    cause.summary += fmt::format("; the context was made on thread {}", failure.context_thread);
    cause.related = {
        {"context at", failure.context_made.stack, fmt::format("on thread {}", failure.context_thread)}};
  }
  return cause;
}

}  // namespace cudatrace::explain
