// How findings word the framework's operation, its backward node and its compiled code.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

// Whether it is this operation, or has called it.
bool involves(const Operation& operation, std::string_view name);
// The summary with ", in embedding" or ", in GatherBackward0, the backward of train.py:7".
std::string with_operation(const std::string& summary, const Operation& operation);
// Adds to the cause's last row where the tensor behind a pointer was made. Returns that place, if it is
// known.
std::string add_maker(Cause& cause, const Pointer* tensor);
// Its rows, its key, and the lines that it comes from.
void add_operation(Finding& finding, const Operation& operation);

}  // namespace cudatrace::explain
