// The words for a bad handle, whether its call was refused or crashed, and for memory that died like one.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

// `deed` opens the summary, as in "cudaEventRecord crashed". `call` is where that call was made, and
// `destroys` whether it is one that ends what it is given.
Cause blame_handle(const Handle& handle, std::string_view deed, const Site& call, bool destroys);

// For a block that ended with its context.
std::string describe_loss(const Block& block);
std::string advise_on_loss(const Block& block);

}  // namespace cudatrace::explain
