// Finds a static cudart, and the calls of it, in a loaded file that may be stripped.
#pragma once

#include <map>

#include "base/loaded.h"
#include "interpose/api.h"

namespace cudatrace::interpose {

// Names by address. Empty unless the file holds a cudart that is laid out as those of CUDA 12 and 13 are.
using RuntimeFunctions = std::map<std::uintptr_t, std::string_view>;
RuntimeFunctions find_runtime_functions(const LoadedFile& file);

struct RuntimeCall {
  const std::uint8_t* at;
  const Entry* entry;
  void* target;
};
// The direct calls of those that have an entry, in the order of their addresses.
std::vector<RuntimeCall> find_runtime_calls(const LoadedFile& file, const RuntimeFunctions& functions);

}  // namespace cudatrace::interpose
