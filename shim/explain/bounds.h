// What a launch's values say about an access beyond the end of a guarded block.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

// The first of the work's pointers that leads into the block, and may write to it if `writes`. Or null.
const Pointer* pointer_into(const Work& work, const Block& block, bool writes);

// "the 4,000-byte tensor made at data.py:31", with " (argument 2)" if there is a pointer.
std::string name_block(const Block& block, const Work& work, const Pointer* pointer);

struct Advice {
  std::string fix;
  bool from_values = false;  // a length among the arguments, or the number of threads, leads there
};

// `reached` is the lowest address at which the access can have been.
Advice advise_on_overrun(const Work& work, const Pointer& pointer, std::uint64_t reached);

}  // namespace cudatrace::explain
