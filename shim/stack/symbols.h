// Names native frames from their files' symbol tables, without a helper process.
#pragma once

#include <vector>

#include "stack/stack.h"

namespace cudatrace::stack {

// Sets the function of each frame that a symbol covers. A file that was replaced since it was loaded
// has another build id, and gives no names.
void name_from_symbols(std::vector<Frame>& frames);

}  // namespace cudatrace::stack
