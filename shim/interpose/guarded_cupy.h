// Gives CuPy's arrays guarded blocks.
#pragma once

namespace cudatrace::interpose {

// Call when `symbol` is looked up, which may be how Python enters one of CuPy's modules as it imports them.
void guard_cupy_at_lookup(const char* symbol, const void* caller) noexcept;

}  // namespace cudatrace::interpose
