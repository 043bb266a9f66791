// Stacks that should have Python frames, and have none.
#pragma once

#include <string>
#include <vector>

#include "stack/stack.h"

namespace cudatrace::stack {

// Why these resolved stacks lack their Python frames, as a row of a finding. Empty if they lack none.
std::string missing_python_frames(const std::vector<std::vector<Frame>>& stacks);

}  // namespace cudatrace::stack
