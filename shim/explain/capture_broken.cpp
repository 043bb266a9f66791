// A call that spoiled a stream capture.
#include <cuda.h>
#include <fmt/core.h>
#include "explain/events.h"
#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

std::string advice(const Failure& failure, const Capturing& capture) {
  const std::string& place = failure.site.place;
  switch (failure.code) {
    case CUDA_ERROR_STREAM_CAPTURE_UNJOINED:
      return "Make the capturing stream wait for an event of each stream that joined it, before the capture "
             "ends.";
    case CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD:
      return "End the capture on the thread that began it, or begin it in relaxed mode.";
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
      return fmt::format("Use the capturing stream instead of the default stream at {}.", place);
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
      return "Look for a failed call, a synchronisation or an allocation since the capture began.";
    default:
      break;
  }
  if (capture.thread != failure.thread && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    return fmt::format(
        "Begin the capture at {} in thread-local mode{}, or pause the thread at {} until it ends.",
        capture.begun.place,
        failure.earlier.capture.in_python ? " (in PyTorch, capture_error_mode=\"thread_local\")" : "", place);
  }
  if (const CaptureLinks& links = failure.earlier.capture; !links.destructor.empty()) {
    return links.in_python
               ? fmt::format(
                     "Drop the old object and call gc.collect() before the capture at {}, so that Python's "
                     "garbage collector cannot destroy it during the capture.",
                     capture.begun.place)
               : fmt::format(
                     "Destroy the object before the capture at {} begins, or keep it until that has ended.",
                     capture.begun.place);
  }
  return fmt::format(
      "Move the call at {} out of the capture; if it is in a destructor, collect garbage before capturing.",
      place);
}

std::string summary_of(const Failure& failure, const Capturing& capture) {
  const std::string& begun = capture.begun.place;
  if (failure.code == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    return fmt::format(
        "the capture begun at {} was broken before {} by a call that cudatrace did not see fail", begun,
        failure.described);
  }
  if (failure.code == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    return fmt::format("the capture begun at {} was ended while a stream that had joined it was still apart",
                       begun);
  const std::string& destructor = failure.earlier.capture.destructor;
  return fmt::format(
      "{}{}{} broke the capture begun at {} (error {})", failure.described,
      destructor.empty() ? "" : " in the destructor " + destructor,
      capture.thread != failure.thread ? fmt::format(" on another thread ({})", failure.thread) : "", begun,
      failure.code);
}

}  // namespace

Related beginning_of(const Capturing& capture) {
  constexpr std::array kModes = {"global", "thread-local", "relaxed"};
  return {"begun at", capture.begun.stack,
          fmt::format("on thread {}, in {} mode", capture.thread, kModes.at(capture.mode))};
}

std::optional<Cause> capture_broken(const Failure& failure) {
  if (!failure.capture) return std::nullopt;
  return Cause{.id = FindingId::capture_broken,
               .summary = summary_of(failure, *failure.capture),
               .fix = advice(failure, *failure.capture),
               .related = {beginning_of(*failure.capture)}};
}

}  // namespace cudatrace::explain
