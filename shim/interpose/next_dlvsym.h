// The hooks on the loader find the real functions with dlvsym. Since that is hooked too, it is found by hand.
#pragma once

// A sanitizer's runtime calls dlsym before it can run instrumented code.
#define CT_RUNS_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

namespace cudatrace::interpose {

using Dlvsym = void* (*)(void* handle, const char* name, const char* version);

// The first definition after ours. It calls nothing, as libc's functions may be a sanitizer's and not ready.
Dlvsym next_dlvsym();

}  // namespace cudatrace::interpose
