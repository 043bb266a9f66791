#include "diagnose/captures.h"

#include <algorithm>

#include "diagnose/diagnose.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "evidence/capture_links.h"
#include "evidence/records.h"
#include "explain/events.h"
#include "report/report.h"
#include "state/captures.h"
#include "state/thread.h"

namespace cudatrace::diagnose {
namespace {

using driver::Trait;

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

explain::Capturing record_of(const state::Capture& capture) {
  return {{capture.stack}, capture.thread, capture.mode, capture.began};
}

}  // namespace

FindingNumber find_broken_capture(evidence::Refusal& refusal) {
  // An attempt to end it from the wrong thread has ended it all the same.
  if (refusal.code == CUDA_ERROR_ILLEGAL_STATE && refusal.has(Trait::ends_capture))
    return state::what_ended_capture(evidence::stream_of(refusal));
  const state::Tick named = evidence::add_capture_links(refusal);
  if (!driver::is_capture_error(refusal.code) || refusal.has(Trait::asks_capture)) return FindingNumber::none;
  std::vector<state::Capture> captures = concerned_captures();
  std::stable_partition(captures.begin(), captures.end(),
                        [&](const auto& each) { return each.began == named; });
  const bool broken = std::ranges::any_of(captures, is_invalidated);
  if (captures.empty() || (!broken && refusal.has(Trait::begins_capture))) return FindingNumber::none;
  if (broken && !refusal.has(Trait::ends_capture)) std::erase_if(captures, std::not_fn(is_invalidated));
  if (captures.empty()) return FindingNumber::none;
  refusal.capture = record_of(captures.front());
  return captures.front().broken_by;
}

void blame_for_captures(const evidence::Refusal& refusal, FindingNumber finding) {
  if (refusal.inside_driver) return;
  for (const state::Capture& each : state::all_captures()) {
    const bool named = refusal.capture && refusal.capture->began == each.began;
    if (each.broken_by == FindingNumber::none && (named || is_invalidated(each)))
      state::blame_for_capture(each.began, finding);
  }
}

void check_escape(const state::Work& work, CUstream stream, const std::string& caller) {
  const std::vector<state::Capture> captures = concerned_captures();
  if (captures.empty() || captures.front().thread != state::Thread::current().id) return;
  explain::Escape escape{evidence::record_of(work), record_of(captures.front()),
                         stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD, caller,
                         stack::owner_of(caller)};
  if (explain::is_alarming(escape)) escape.work.queued = evidence::site_of(work.stack);
  report::publish(explain::capture_escaped(escape));
}

}  // namespace cudatrace::diagnose
