// Redirects one library's calls of a function, and nobody else's.
#pragma once

#include <atomic>

#include "base/loaded.h"

namespace cudatrace {

// Makes `file` call `replacement` for the function `name` that it imports. `original` first gets the
// function that it would have called, which may be a sanitizer's or another preload's. Does nothing if the
// file has no such import, or calls `replacement` already.
void redirect_import(const LoadedFile& file, const char* name, void* replacement,
                     std::atomic<void*>& original);
// Writes to a place among `file`'s data that the loader has filled, and may have made read-only.
void overwrite_import(const LoadedFile& file, void** slot, void* value);

}  // namespace cudatrace
