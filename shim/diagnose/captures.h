// Which capture a failure has broken.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::diagnose {

// If the failure is about a capture, adds that capture to it and returns the finding that already tells
// what broke it, if there is one.
FindingNumber find_broken_capture(evidence::Refusal& refusal);
// A failure of any kind can end a capture; then its finding is the cause of all that follows.
void blame_for_captures(const evidence::Refusal& refusal, FindingNumber finding);

}  // namespace cudatrace::diagnose
