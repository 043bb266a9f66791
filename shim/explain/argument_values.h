// A kernel's arguments in the few characters that a trace has for each.
#pragma once

#include "explain/evidence.h"

namespace cudatrace::explain {

std::vector<std::string> argument_values(const Work& work);

}  // namespace cudatrace::explain
