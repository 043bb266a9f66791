// Gives the variables of freshly loaded modules the values that they had.
#pragma once

#include <string>
#include <vector>

#include <cuda.h>

#include "replay/address_space.h"
#include "replay/moves.h"
#include "snapshot/snapshot.h"

namespace cudatrace::replay {

struct LoadedModule {
  const snapshot::Module* saved = nullptr;
  CUmodule handle = nullptr;
};

struct Restored {
  Moves moves;
  std::vector<std::string> missing;  // the names of those that the loaded code lacks, or has in another size
};

Restored restore_variables(const std::vector<LoadedModule>& modules, const AddressSpace& space);

}  // namespace cudatrace::replay
