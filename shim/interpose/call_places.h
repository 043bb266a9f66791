// The user's line behind a call, for the flight recorder and the trace, which want one for every launch.
#pragma once

#include <string>

#include "stack/stack.h"
#include "state/modules.h"

namespace cudatrace::interpose {

// "train.py:6", or empty. A native place stays "app+0x1a2b", and its module is logged: looking up the line
// would stall the program at every new call. The text lasts until the thread asks again.
const std::string& quick_place(StackId stack, const state::Kernel* kernel);

}  // namespace cudatrace::interpose
