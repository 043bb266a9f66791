// Adds what the stacks say in the framework's terms. The places must have been looked up: where another
// line matters more than the user's call, it takes that one's place.
#pragma once

#include "explain/evidence.h"

namespace cudatrace::evidence {

void add_operations(explain::Fault& fault);
void add_operation(explain::Failure& failure);

}  // namespace cudatrace::evidence
