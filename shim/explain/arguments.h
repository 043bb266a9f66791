// The rows that list a piece of work's arguments, and say where the faulting address lies.
#pragma once

#include "explain/values.h"

namespace cudatrace::explain {

std::vector<Detail> list_arguments(const Work& work);

// The argument whose allocation lies nearest to the access, and how many bytes lie between the two.
struct Nearest {
  const Pointer* pointer = nullptr;
  std::uint64_t gap = UINT64_MAX;
};
Nearest nearest_argument(const Work& work, const Touched& touched);
// "64 GiB past the end of the allocation behind argument 1", or where else the address lies. May be empty.
std::string place_access(const Fault& fault, const Work& work, const Touched& touched);

}  // namespace cudatrace::explain
