// Hooks that keep the ledger of allocations.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "interpose/dispatch.h"
#include "interpose/hook.h"
#include "state/captures.h"
#include "state/ledger.h"
#include "state/peers.h"
#include "state/resources.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

// A graph's own allocations come and go with its replays, which the ledger does not follow.
bool is_captured(const Call& call) {
  return call.entry.stream_word >= 0 && state::is_capturing(call.stream_handle());
}

void record(const Call& call, std::uint64_t address, std::uint64_t bytes, Memory memory) {
  if (is_captured(call)) return;
  // An old cudart gets its context by a private route, so this may be the first that we see of it.
  const auto context = instrument::track_context(driver::current_context());
  int device = context ? context->device : 0;
  const bool of_device = memory == Memory::pooled || memory == Memory::mapped;
  if (of_device && state::startup() != nullptr && state::startup()->devices.size() > 1) {
    CT_DRIVER(cuPointerGetAttribute)(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  }
  state::add_allocation({address, bytes, memory, device, context && !of_device ? context->handle : nullptr,
                         call.stack, origin_of(call)});
  if (memory != Memory::mapped) state::count(state::Thread::current().allocations);
  if (memory == Memory::device) diagnose::check_environment();
}

template <Memory kMemory>
void after_allocate(Call& call, view::Allocate block) {
  if (call.ok()) record(call, *block.made(), block.bytes(), kMemory);
}

void after_allocate_pitch(Call& call, view::AllocatePitch block) {
  if (call.ok()) record(call, *block.made(), *block.pitch() * block.height(), Memory::device);
}

void describe_pitch(const Call& /*call*/, view::AllocatePitch block, evidence::Refusal& failure) {
  failure.bytes = block.width() * block.height();
}

template <Memory kMemory>
void after_map(Call& call, view::Map range) {
  if (!call.ok()) return;
  record(call, range.address(), range.bytes(), kMemory);
  if (kMemory == Memory::pinned) state::registering_stacks.add(static_cast<std::uint64_t>(call.stack), true);
}

void after_create(Call& call, view::CreateMemory memory) {
  if (!call.ok()) return;
  state::count(state::Thread::current().allocations);
  state::pieces.add(*memory.made(), {memory.bytes(), memory.properties()->requestedHandleTypes});
}

void after_import(Call& call, view::Import block) {
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  if (call.ok() && CT_DRIVER(cuMemGetAddressRange)(&base, &bytes, *block.made()) == CUDA_SUCCESS) {
    record(call, base, bytes, Memory::imported);
  }
}

void before_free(Call& call) { call.began = state::next_tick(); }

void after_free(Call& call, view::Free freed) {
  if (!call.ok() || is_captured(call)) return;
  // cudaFree(0) is how programs ask for a context.
  if (!freed.has_bytes()) instrument::track_context(driver::current_context());
  state::free_allocations(freed.address(), freed.has_bytes() ? freed.bytes() : 1, call.began, call.stack);
}

void after_set_access(Call& call, view::SetAccess access) {
  if (!call.ok()) return;
  for (const CUmemAccessDesc& each : std::span(access.list(), access.count()))
    state::allow_peer_access(each.location.id, std::nullopt);
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::AllocateDevice, nullptr, after_allocate<Memory::device>>(Hook::kStack),
    hook<view::AllocateManaged, nullptr, after_allocate<Memory::managed>>(Hook::kStack),
    hook<view::AllocatePinned, nullptr, after_allocate<Memory::pinned>>(Hook::kStack),
    hook<view::AllocatePooled, nullptr, after_allocate<Memory::pooled>>(Hook::kStack),
    hook<view::AllocatePitch, nullptr, after_allocate_pitch, describe_pitch>(Hook::kStack),
    hook<view::MapHost, nullptr, after_map<Memory::pinned>>(Hook::kStack),
    hook<view::MapDevice, nullptr, after_map<Memory::mapped>>(Hook::kStack),
    hook<view::CreateMemory, nullptr, after_create>(Hook::kStack),
    hook<view::Import, nullptr, after_import>(Hook::kStack),
    hook<view::FreeDevice, before_free, after_free>(Hook::kStack, state::Waiting::gpu),
    hook<view::FreeImported, before_free, after_free>(Hook::kStack, state::Waiting::gpu),
    hook<view::FreeOther, before_free, after_free>(Hook::kStack, state::Waiting::gpu),
    hook<view::SetAccess, nullptr, after_set_access>(),
});

}  // namespace

std::span<const Hook> memory_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
