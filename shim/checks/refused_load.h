// A load that the driver refused for its architecture is no error if the program has another image to try.
#pragma once

#include "report/finding.h"

namespace cudatrace::checks {

// Holds back the finding for the calling thread's load, in place of any that it held.
void postpone_refusal(Finding finding);
// The calling thread has loaded an image, so what it was refused before did not matter.
void load_succeeded();
// The calling thread has shown that it has no other image. Returns whether a finding was held back.
bool report_own_refusal();
// Reports the refusals that no load has followed for this long.
void report_unretried_loads(double seconds);

}  // namespace cudatrace::checks
