// Reads what Inductor, the compiler behind torch.compile, has written down about a kernel.
#pragma once

#include <span>

#include "stack/stack.h"

namespace cudatrace::evidence {

struct CompiledKernel {
  std::vector<std::string> fused;  // "embedding", "mul"
  // The model's lines that the failure may come from. Empty unless each is known.
  std::vector<Frame> lines;
};

// `call` is the frame of the generated file that launched it, and `assertion` the text of the one that
// failed, if any. The frames of `program` tell this program's records from another's in a shared cache.
CompiledKernel read_compiled(const Frame& call, std::string_view assertion, std::span<const Frame> program);

}  // namespace cudatrace::evidence
