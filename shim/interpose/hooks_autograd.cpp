// Hooks on PyTorch's autograd: where each node is made, and which one runs.
#include "interpose/pytorch.h"
#include "processor/registers.h"
#include "stack/autograd.h"

namespace cudatrace::interpose {
namespace {

// The node's constructor asks for the same just afterwards, so no thread gets a number that it would not
// have.
std::uint64_t pytorch_thread(const PyTorchCall& call) {
  CT_THREAD_LOCAL static std::optional<std::uint64_t> number;
  if (!number) {
    const PyTorchCall ask{pytorch_function("_ZN2at14RecordFunction15currentThreadIdEv",
                                           reinterpret_cast<const void*>(call.real))};
    number = ask.forward();
  }
  return *number;
}

[[gnu::hot]] Word on_sequence_number(const PyTorchCall& call) {
  const Word number = call.forward();
  if (const std::uint64_t thread = pytorch_thread(call); thread != 0) stack::note_node_made(thread, number);
  return number;
}

// Inlined, so that the frame is the one that the engine called.
[[gnu::always_inline]] inline Word on_evaluate(const PyTorchCall& call) {
  const auto& return_address =
      static_cast<const processor::FrameRecord*>(__builtin_frame_address(0))->return_address;
  const auto slot = reinterpret_cast<stack::Address>(&return_address);
  const stack::RunningNode outer = stack::running_node;
  stack::running_node = {slot, stack::peek<stack::Address>(slot),
                         stack::identify_node(call.argument<stack::Address>(2))};
  const Word result = call.forward();
  stack::running_node = outer;
  return result;
}

}  // namespace

CT_HOOK_PYTORCH(on_sequence_number, "_ZN2at15sequence_number17get_and_incrementEv");
CT_HOOK_PYTORCH(
    on_evaluate,
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE");

}  // namespace cudatrace::interpose
