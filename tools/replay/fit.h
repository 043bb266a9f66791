// Which GPU can run a snapshot, and which of a module's codes.
#pragma once

#include <string>

#include "child/inventory.h"
#include "image/compatibility.h"
#include "snapshot/snapshot.h"

namespace cudatrace::replay {

struct CodeChoice {
  const std::string* code = nullptr;  // null if none fits
  std::string obstacle;               // and then why: "has only sm_90 code"
};

// The cubin that ran, wherever it can.
CodeChoice choose_code(const snapshot::Module& module, const image::Host& host);

image::Host host_of(const tools::Gpu& gpu, int driver);

// The one that can run the most launches, and of those the likest. Throws CannotReplay if none can run any,
// and under MPS.
const tools::Gpu& choose_gpu(const snapshot::Snapshot& snapshot, const tools::Inventory& inventory);

}  // namespace cudatrace::replay
