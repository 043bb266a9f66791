#include "checks/capture.h"

#include <algorithm>

#include <fmt/core.h>

#include "checks/work_text.h"
#include "driver/driver.h"
#include "report/report.h"
#include "state/captures.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

bool is_invalidated(const state::Capture& capture) {
  // Another thread's per-thread stream cannot be named from here.
  if (capture.stream == CU_STREAM_PER_THREAD && capture.thread != state::Thread::current().id) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CT_DRIVER(cuStreamIsCapturing)(capture.stream, &status);
  return status == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
}

// The captures that a failure of this thread concerns, likeliest first.
std::vector<state::Capture> concerned_captures() {
  std::vector<state::Capture> captures = state::all_captures();
  const int thread = state::Thread::current().id;
  std::stable_partition(captures.begin(), captures.end(),
                        [&](const auto& each) { return each.thread == thread; });
  return captures;
}

Related beginning_of(const state::Capture& capture) {
  constexpr std::array kModes = {"global", "thread-local", "relaxed"};
  return {"begun at", capture.stack,
          fmt::format("on thread {}, in {} mode", capture.thread, kModes.at(capture.mode))};
}

std::string advice(const Failure& failure, const state::Capture& capture, bool other_thread) {
  const std::string place = stack::place(failure.stack);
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
  if (other_thread && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
    return fmt::format(
        "Begin the capture at {} in thread-local mode, or pause the thread at {} until it ends.",
        stack::place(capture.stack), place);
  }
  return fmt::format(
      "Move the call at {} out of the capture; if it is in a destructor, collect garbage before capturing.",
      place);
}

std::string summary_of(const Failure& failure, const state::Capture& capture, bool other_thread) {
  const std::string begun = stack::place(capture.stack);
  if (failure.code == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    return fmt::format(
        "the capture begun at {} was broken before {} by a call that cudatrace did not see fail", begun,
        failure.describe_call());
  }
  if (failure.code == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
    return fmt::format("the capture begun at {} was ended while a stream that had joined it was still apart",
                       begun);
  }
  return fmt::format("{}{} broke the capture begun at {} (error {})", failure.describe_call(),
                     other_thread ? fmt::format(" on another thread ({})", state::Thread::current().id) : "",
                     begun, failure.code);
}

}  // namespace

bool report_broken_capture(const Failure& failure) {
  const bool capture_error = failure.code >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                             failure.code <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  if (!capture_error || failure.named("IsCapturing") || failure.named("GetCaptureInfo")) return false;
  std::vector<state::Capture> captures = concerned_captures();
  if (captures.empty()) return false;
  const bool broken = std::ranges::any_of(captures, is_invalidated);
  if (!broken && failure.named("BeginCapture")) return false;
  if (broken && !failure.named("EndCapture")) {
    std::erase_if(captures, [](const auto& each) { return !is_invalidated(each); });
  }

  const state::Capture& capture = captures.front();
  if (capture.broken_by != FindingNumber::none) {
    report::count_repeat(capture.broken_by);
    return true;
  }
  const bool other_thread = capture.thread != state::Thread::current().id;
  Finding finding = failure.finding(FindingId::capture_broken, summary_of(failure, capture, other_thread),
                                    advice(failure, capture, other_thread));
  finding.related.push_back(beginning_of(capture));
  const FindingNumber number = report::publish(finding);
  for (const state::Capture& each : captures) {
    if (&each == &capture || is_invalidated(each)) state::blame_for_capture(each.began, number);
  }
  note_trouble(std::move(finding), number);
  return true;
}

void note_failure_in_capture(FindingNumber finding) {
  for (const state::Capture& capture : state::all_captures()) {
    if (capture.broken_by == FindingNumber::none && is_invalidated(capture)) {
      state::blame_for_capture(capture.began, finding);
    }
  }
}

void check_escape(const state::Work& work, CUstream stream, const std::string& caller) {
  const std::vector<state::Capture> captures = concerned_captures();
  if (captures.empty() || captures.front().thread != state::Thread::current().id) return;
  const state::Capture& capture = captures.front();

  // A launch that names no stream was most likely meant for the graph. Other streams are chosen on
  // purpose, as by libraries that prepare their own state.
  const bool by_default = stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  const bool alarming =
      by_default && (work.kind == state::WorkKind::kernel || stack::owner_of(caller) != Owner::nvidia);
  Finding finding{
      .id = FindingId::capture_escaped,
      .severity = alarming ? Severity::warning : Severity::note,
      .summary =
          fmt::format("{} ran at once on {} during a capture, so replays of the graph will leave it out",
                      name_of(work), by_default ? "the default stream" : "another stream"),
      .fix = "Nothing needs fixing if that work is meant to run only once.",
      .kernel = work.kernel != nullptr ? work.kernel->name : "",
      .module = caller,
      .stack = work.stack,
      .stack_label = "launched at",
      .related = {beginning_of(capture)},
  };
  if (alarming)
    finding.fix = fmt::format("Pass the capturing stream to the launch at {}.", stack::place(work.stack));
  if (work.launch != 0) finding.launch = work.launch;
  report::publish(finding);
}

}  // namespace cudatrace::checks
