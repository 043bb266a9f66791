// What the guard does around the program's launches and copies.
#pragma once

#include <cuda.h>

#include "state/work.h"

namespace cudatrace::instrument::guard {

// Unmaps the freed blocks that `work` has arguments into, so that it faults if it uses them.
void before_work(const state::Work& work);
// Lists work that has been queued as a user of the tensors, and a suspect with the canaries, that it has
// arguments into.
void after_work(CUstream stream, const state::Work& work);

}  // namespace cudatrace::instrument::guard
