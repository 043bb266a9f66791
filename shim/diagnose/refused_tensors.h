// PyTorch may ask the driver several times for one tensor, in pieces, or not at all. So the driver's refusals
// wait for its own word.
#pragma once

#include "evidence/refusal.h"

namespace cudatrace::diagnose {

// Whether the driver has refused PyTorch's allocator. If so, the refusal is kept for tensor_refused().
bool awaits_pytorch(const std::shared_ptr<const evidence::Refusal>& refusal);

}  // namespace cudatrace::diagnose
