// Sets markers up in each context and stream that the program uses.
#pragma once

#include "state/context.h"

namespace cudatrace::instrument {

// Call as early as possible: loading the marker kernels can wait behind a kernel that spins.
// Null if the context is not usable.
std::shared_ptr<state::Context> track_context(CUcontext handle, bool primary = true);

// Zeroed words that the context's GPU can write. Null if no memory could be pinned.
std::shared_ptr<state::MarkerWords> marker_words(state::Context& context, std::size_t count);

// The stream that a handle means to this thread, now; null if the handle is bad. The default streams
// must be given as CU_STREAM_LEGACY or CU_STREAM_PER_THREAD. Valid until the thread's next call of it.
state::Stream* stream_for(CUstream handle);

}  // namespace cudatrace::instrument
