// Places in a program as its user names them.
#pragma once

#include "stack/stack.h"

namespace cudatrace::stack {

// Whether any frame is at `place`, whatever the letter case: FILE:LINE, FILE:FIRST-LAST, a file, a function,
// a library, or a folder such as a package's. Names count whole, so train.py is not pretrain.py, and may use
// * and ?.
bool is_under(const std::vector<Frame>& frames, std::string_view place);

}  // namespace cudatrace::stack
