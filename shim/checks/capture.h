// capture-broken and capture-escaped: calls that spoil a stream capture, or slip past it.
#pragma once

#include "checks/failure.h"

namespace cudatrace::checks {

// Returns false if the failure is of another kind.
bool report_broken_capture(const Failure& failure);
// A failure of any other kind can end this thread's capture too; then its finding is the cause.
void note_failure_in_capture(FindingNumber finding);

// `work` ran on `stream`, which is not capturing, while some capture is in progress.
void check_escape(const state::Work& work, CUstream stream, const std::string& caller);

}  // namespace cudatrace::checks
