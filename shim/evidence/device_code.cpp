#include "evidence/device_code.h"

namespace cudatrace::evidence {

std::vector<explain::CodePlace> place_instruction(std::uint64_t /*instruction*/, GpuMemory& /*memory*/,
                                                  std::span<const state::Kernel* const> candidates,
                                                  int /*device*/) {
  return std::vector<explain::CodePlace>(candidates.size());
}

explain::KernelFacts kernel_facts(const state::Kernel& /*kernel*/, int /*device*/) { return {}; }

}  // namespace cudatrace::evidence
