// Whether this thread is reporting its own crash. Its memory then comes from a spare heap, since malloc's may
// be corrupt or locked, so it must not call those of libc's functions that allocate.
#pragma once

#include "base/guard.h"

namespace cudatrace {

CT_THREAD_LOCAL inline bool crashed = false;

}  // namespace cudatrace
