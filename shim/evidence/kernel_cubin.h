// Finds the cubin that a kernel was loaded from, after a fault. Nothing is copied before one.
#pragma once

#include <optional>
#include <string>

#include "state/modules.h"

namespace cudatrace::evidence {

// The driver keeps each cubin that it has loaded in the process's memory: unpacked, or as it compiled it
// from PTX. A function's handle leads to its name in that copy. Nothing promises this, so each step is
// checked, and no pointer is trusted.
std::optional<std::string> drivers_cubin(const void* handle, std::string_view mangled_name);

// The one that the driver would pick from the image that the program gave it, if that is still there.
std::optional<std::string> programs_cubin(const state::Module& module, int capability);

}  // namespace cudatrace::evidence
