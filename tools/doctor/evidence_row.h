// Which evidence of a fault this machine gives. It is found out without a fault.
#pragma once

#include "row.h"

namespace cudatrace::doctor {

// Starts CUDA, so it belongs in a child process.
Row evidence_row(const Gpu& gpu);

}  // namespace cudatrace::doctor
