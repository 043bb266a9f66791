// A kernel's code and its module's variables, as a snapshot needs them. All of it is found after the fault.
#pragma once

#include <optional>
#include <vector>

#include "snapshot/snapshot.h"
#include "state/modules.h"

namespace cudatrace::evidence {

// With its variables, but not yet their contents. Nothing if no copy of the code is left.
std::optional<snapshot::Module> code_for_replay(const state::Kernel& kernel, int device, int capability);
// What its tables of functions hold, once its variables have their contents.
std::vector<std::uint64_t> code_addresses_in(const snapshot::Module& module);

// Those that the program can have set, as far as the driver still tells.
std::vector<snapshot::Setting> attributes_for_replay(const state::Kernel& kernel, int device);

}  // namespace cudatrace::evidence
