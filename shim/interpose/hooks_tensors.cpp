// Hooks on PyTorch's caching allocator.
#include "interpose/pytorch.h"

namespace cudatrace::interpose {
namespace {

Word on_block(const PyTorchCall& call) { return call.forward(); }

}  // namespace

CT_HOOK_PYTORCH(on_block, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

}  // namespace cudatrace::interpose
