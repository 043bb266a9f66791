// The function that a kernel became on each GPU, by which a snapshot finds its module's variables. After a
// fault the driver does not tell a CUkernel's function. Nothing is kept unless snapshots were asked for.
#pragma once

#include "state/modules.h"

namespace cudatrace::state {

// Call when a thread first meets the handle, in the context that it launches it in.
void note_loaded(const Kernel& kernel, CUfunction handle);
// It may have gone with its module; null if none was noted.
CUfunction loaded_function(const Kernel& kernel, int device);

}  // namespace cudatrace::state
