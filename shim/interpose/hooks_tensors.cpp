// Hooks on PyTorch's caching allocator, by c10/cuda/CUDACachingAllocator.cpp. All run under its mutex, so
// they must not take the GIL. Its cudaMallocAsync backend and its uncached mode call none of them.
#include <utility>

#include "diagnose/diagnose.h"
#include "interpose/dispatch.h"
#include "interpose/pytorch.h"
#include "stack/autograd.h"
#include "state/captures.h"
#include "state/tensors.h"

namespace cudatrace::interpose {
namespace {

// The first byte of a c10::Device.
enum class DeviceType : std::int8_t { cuda = 1 };

// The size that the thread's allocation in progress was asked for with. Nothing tells of one below 512 bytes.
CT_THREAD_LOCAL std::uint64_t requested = 0;

// The allocator's first step is to ask how it should round that size.
[[gnu::hot]] Word on_rounding(const PyTorchCall& call) {
  requested = call.argument<std::uint64_t>(0);
  return call.forward();
}

// Without a shield, which would cost more than this does: nothing here can be cancelled or needs much stack.
[[gnu::always_inline]] inline void note_block(std::uint64_t address, std::int64_t signed_bytes) noexcept try {
  const StackId stack = stack::capture_for_tensor();
  if (signed_bytes <= 0) return state::free_tensor(address, stack);
  const auto bytes = static_cast<std::uint64_t>(signed_bytes);
  const std::uint64_t exact = std::exchange(requested, 0);
  state::add_tensor({address, bytes, exact <= bytes ? exact : 0, stack, state::any_capture(),
                     stack::running_node.get() != stack::depot::nothing});
} catch (const std::exception& error) {
  shielded([&] { report::complain_of(error); });
}

// reportMemoryUsageToProfiler(block, bytes, allocated, reserved, device). A free has negative bytes.
[[gnu::hot]] Word on_block(const PyTorchCall& call) {
  if (call.argument<DeviceType>(4) == DeviceType::cuda)
    note_block(call.argument<std::uint64_t>(0), call.argument<std::int64_t>(1));
  return call.forward();
}

// reportOutOfMemoryToProfiler(bytes, allocated, reserved, device)
Word on_shortage(const PyTorchCall& call) {
  if (call.argument<DeviceType>(3) != DeviceType::cuda) return call.forward();
  shielded([&] {
    requested = 0;
    diagnose::tensor_refused(
        {call.argument<std::uint64_t>(0), call.argument<std::uint64_t>(1), call.argument<std::uint64_t>(2)},
        call.caller);
  });
  return call.forward();
}

// The function's name in 2.6. In 2.1 it is not exported, so sizes are known only as rounded.
Word on_older_rounding(const PyTorchCall& call) { return on_rounding(call); }

}  // namespace

CT_HOOK_PYTORCH(on_rounding,
                "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm");
CT_HOOK_PYTORCH(on_older_rounding,
                "_ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig24roundup_power2_divisionsEm");
CT_HOOK_PYTORCH(on_block, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
CT_HOOK_PYTORCH(on_shortage, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

}  // namespace cudatrace::interpose
