// no-context: a driver call on a thread that has no current context.
#include <fmt/core.h>

#include "checks/failure.h"
#include "driver/scopes.h"
#include "state/context.h"
#include "state/thread.h"

namespace cudatrace::checks {

std::optional<Finding> check_context(const Failure& failure) {
  if (failure.code != CUDA_ERROR_INVALID_CONTEXT || driver::current_context() != nullptr) return std::nullopt;
  if (explain_plainly(failure).severity == Severity::note) return std::nullopt;

  const int thread = state::Thread::current().id;
  const std::string place = stack::place(failure.stack);
  Finding finding =
      failure.finding(FindingId::no_context,
                      fmt::format("{} failed because thread {} has no current CUDA context (error 201)",
                                  failure.describe_call(), thread),
                      fmt::format("Call cuCtxSetCurrent or cudaSetDevice on this thread before {}.", place));
  for (const auto& context : state::all_contexts()) {
    if (context->first_thread == thread) continue;
    finding.summary += fmt::format("; the context was made on thread {}", context->first_thread);
    finding.fix = fmt::format(
        "Call cuCtxSetCurrent or cudaSetDevice on this thread before {}, and pin a goroutine or task to its "
        "thread.",
        place);
    finding.related.push_back(
        {"context at", context->first_used, fmt::format("on thread {}", context->first_thread)});
    break;
  }
  return finding;
}

}  // namespace cudatrace::checks
