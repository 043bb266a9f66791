// A call that an earlier call's place in a capture makes wrong: a fork, a record or a beginning.
#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/events.h"
#include "explain/explain.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostBranches = 4;

std::string name_of(const Branch& branch) {
  return branch.kernel ? stack::short_name(branch.work) : branch.work.empty() ? "work" : branch.work;
}

std::string stream_of(const Branch& branch) {
  if (branch.stream == reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD)) return "the per-thread stream";
  return fmt::format("stream {:#x}", branch.stream);
}

Cause unjoined(const Failure& failure) {
  const std::vector<Branch>& branches = failure.earlier.capture.unjoined;
  const Branch& first = branches.front();
  Cause cause{
      .summary = fmt::format(
          "the capture begun at {} ended with unjoined work: {}, queued at {} on {}, which was forked at "
          "{}{} "
          "(error 904)",
          failure.capture->begun.place, name_of(first), first.queued.place, stream_of(first),
          first.forked.place,
          branches.size() > 1 ? ", and " + counted(branches.size() - 1, "more branch", "more branches") : ""),
      .fix = fmt::format("After {}, record an event on that stream and make the capturing stream wait for it "
                         "(cudaStreamWaitEvent, or wait_stream in PyTorch), before the capture ends at {}.",
                         first.queued.place, failure.site.place),
      .related = {{"forked at", first.forked.stack}}};
  if (first.queued) {
    cause.origin = Related{first.kernel ? "launched at" : "queued at", first.queued.stack};
    cause.related.push_back({"ended at", failure.site.stack});
  }
  for (std::size_t i = 1; i < std::min(branches.size(), kMostBranches); ++i) {
    cause.related.push_back({"unjoined", branches[i].queued.stack,
                             fmt::format("{} on {}, forked at {}", name_of(branches[i]),
                                         stream_of(branches[i]), branches[i].forked.place)});
  }
  return cause;
}

Cause unmatched(const Failure& failure) {
  const Site& forked = failure.earlier.capture.forked;
  const std::string& begun = failure.capture->begun.place;
  return {
      .summary = fmt::format("{} was given a stream that only joined the capture at {}; the capture began on "
                             "another stream at {} (error 903)",
                             failure.described, forked.place, begun),
      .fix =
          fmt::format("At {}, join this stream back and end the capture on the stream that began it at {}.",
                      failure.site.place, begun),
      .related = {{"forked at", forked.stack}}};
}

Cause wrong_thread(const Failure& failure) {
  const Capturing& capture = *failure.capture;
  return {
      .summary = fmt::format("thread {} called {} for the capture that thread {} began at {} (error 908)",
                             failure.thread, failure.described, capture.thread, capture.begun.place),
      .fix = fmt::format("Make the call at {} on the thread that began the capture, or begin it in relaxed "
                         "mode at {}.",
                         failure.site.place, capture.begun.place)};
}

Cause about_event(const Recording& recording, std::string summary, std::string fix) {
  Cause cause{.summary = std::move(summary), .fix = std::move(fix)};
  if (recording.site) cause.related.push_back({"recorded at", recording.site.stack});
  return cause;
}

Cause isolation(const Failure& failure, const Recording& recording) {
  return about_event(
      recording,
      fmt::format("{} made the capture begun at {} wait for an event that was recorded outside it, at {} "
                  "(error 905)",
                  failure.described, failure.capture->begun.place, recording.site.place),
      fmt::format(
          "Record the event at {} on a stream that has been forked from the capture, or move the wait at "
          "{} to before the capture.",
          recording.site.place, failure.site.place));
}

Cause merge(const Failure& failure, const Recording& recording) {
  Cause cause = about_event(
      recording,
      fmt::format(
          "{} would merge two captures: its stream is in the one begun at {}, and its event was recorded "
          "at {} in the one begun at {} (error 902)",
          failure.described, failure.capture->begun.place, recording.site.place, recording.capture.place),
      fmt::format("Begin only one capture, and drop the one at {}: the wait at {} forks its stream into the "
                  "other.",
                  failure.capture->begun.place, failure.site.place));
  cause.related.push_back({"other begun", recording.capture.stack});
  return cause;
}

Cause captured_event(const Failure& failure, const Recording& recording) {
  return about_event(
      recording,
      fmt::format(
          "{} was given an event that was last recorded at {}, inside the capture begun at {}, where no "
          "work runs (error {})",
          failure.described, recording.site.place, recording.capture.place, failure.call.code),
      fmt::format(
          "Move the record at {} and the call at {} out of the capture, around the graph's launch, or "
          "record with cudaEventRecordExternal and use the event after a launch.",
          recording.site.place, failure.site.place));
}

std::optional<Cause> in_capture(const Failure& failure) {
  const CaptureLinks& links = failure.earlier.capture;
  const int code = failure.code;
  if (code == CUDA_ERROR_STREAM_CAPTURE_UNJOINED && !links.unjoined.empty()) return unjoined(failure);
  if (code == CUDA_ERROR_STREAM_CAPTURE_UNMATCHED && links.forked) return unmatched(failure);
  if (code == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) return wrong_thread(failure);
  if (!links.recording) return std::nullopt;
  const Recording& recording = *links.recording;
  if (code == CUDA_ERROR_STREAM_CAPTURE_ISOLATION && !recording.captured)
    return isolation(failure, recording);
  if (!recording.captured) return std::nullopt;
  if (code == CUDA_ERROR_STREAM_CAPTURE_MERGE && !recording.capture_ended) return merge(failure, recording);
  return code == CUDA_ERROR_CAPTURED_EVENT ? std::optional(captured_event(failure, recording)) : std::nullopt;
}

// These break no capture.
std::optional<Cause> beside_capture(const Failure& failure) {
  const CaptureLinks& links = failure.earlier.capture;
  if (failure.code == CUDA_ERROR_ILLEGAL_STATE && failure.has(driver::Trait::begins_capture) && links.begun) {
    const Site& since = links.forked ? links.forked : links.begun;
    return Cause{.summary = fmt::format("{} failed because its stream is still in the capture begun at {} "
                                        "(error 401)",
                                        failure.described, links.begun.place),
                 .fix = fmt::format("End the capture that the stream entered at {} before {}, also where an "
                                    "error cuts it short.",
                                    since.place, failure.site.place),
                 .related = {{links.forked ? "forked at" : "begun at", since.stack}}};
  }
  const bool refused = failure.code == CUDA_ERROR_CAPTURED_EVENT || failure.code == CUDA_ERROR_INVALID_VALUE;
  if (!refused || !links.recording || !links.recording->capture_ended) return std::nullopt;
  Cause cause = captured_event(failure, *links.recording);
  cause.related.push_back({"begun at", links.recording->capture.stack});
  return cause;
}

}  // namespace

std::optional<Cause> capture_order(const Failure& failure) {
  std::optional<Cause> cause = failure.capture ? in_capture(failure) : beside_capture(failure);
  if (!cause) return std::nullopt;
  cause->id = failure.capture ? FindingId::capture_broken : FindingId::api_error;
  if (failure.capture) cause->related.push_back(beginning_of(*failure.capture));
  return cause;
}

}  // namespace cudatrace::explain
