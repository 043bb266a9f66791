// Leads the calls of a cudart that is linked statically through the same hooks as those of a shared one.
#pragma once

#include "interpose/targets.h"

namespace cudatrace::interpose {

// For the files that the process starts with. It says nothing, since they may never use CUDA.
void follow_static_runtimes();
// `caller` is opening the driver, as a cudart does in its first call.
void follow_static_runtime_at(const void* caller);

// Null unless the stub stands for a static cudart's function.
void* static_target(Stub stub);
// 12000 for any cudart 12; 0 unless `function` is a static cudart's.
int static_runtime_version(const void* function);
// Not by asking cudart: a profiler would get a callback without a result, which some do not survive.
std::string static_error_name(int code);

}  // namespace cudatrace::interpose
