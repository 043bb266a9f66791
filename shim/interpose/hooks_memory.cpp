// Hooks that keep the ledger of allocations.
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "interpose/call.h"
#include "state/captures.h"
#include "state/ledger.h"
#include "state/peers.h"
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
  state::add_allocation(
      {address, bytes, memory, device, context && !of_device ? context->handle : nullptr, call.stack});
  if (memory != Memory::mapped) state::count(state::Thread::current().allocations);
  if (memory == Memory::device) diagnose::check_environment();
}

template <Memory kMemory>
void after_allocate(Call& call) {
  if (call.ok())
    record(call, *call.get<std::uint64_t*>(0), call.value_of(call.entry.parameters()[1]), kMemory);
}

void after_allocate_pitch(Call& call) {
  if (call.ok())
    record(call, *call.get<std::uint64_t*>(0), *call.get<std::size_t*>(1) * call.get<std::size_t>(3),
           Memory::device);
}

void describe_pitch(const Call& call, evidence::Refusal& failure) {
  failure.bytes = call.get<std::size_t>(2) * call.get<std::size_t>(3);
}

template <Memory kMemory>
void after_map(Call& call) {
  if (call.ok()) record(call, call.get<std::uint64_t>(0), call.get<std::size_t>(1), kMemory);
}

void after_create(Call& call) {
  if (call.ok()) state::count(state::Thread::current().allocations);
}

void after_import(Call& call) {
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  if (call.ok() &&
      CT_DRIVER(cuMemGetAddressRange)(&base, &bytes, *call.get<CUdeviceptr*>(0)) == CUDA_SUCCESS) {
    record(call, base, bytes, Memory::imported);
  }
}

void before_free(Call& call) { call.began = state::next_tick(); }

void after_free(Call& call) {
  if (!call.ok() || is_captured(call)) return;
  // cudaFree(0) is how programs ask for a context.
  instrument::track_context(driver::current_context());
  state::free_allocations(call.get<std::uint64_t>(0), 1, call.began, call.stack);
}

void after_unmap(Call& call) {
  if (call.ok())
    state::free_allocations(call.get<std::uint64_t>(0), call.get<std::size_t>(1), call.began, call.stack);
}

template <std::size_t kWord>
void after_set_access(Call& call) {
  if (!call.ok()) return;
  for (const CUmemAccessDesc& each :
       std::span(call.get<const CUmemAccessDesc*>(kWord), call.get<std::size_t>(kWord + 1))) {
    state::allow_peer_access(each.location.id, std::nullopt);
  }
}

constexpr Hook allocating(std::string_view name, void (*after)(Call&)) {
  return {.name = name, .after = after, .traits = Hook::kStack};
}

constexpr Hook freeing(std::string_view name, void (*after)(Call&) = after_free) {
  return {.name = name,
          .before = before_free,
          .after = after,
          .traits = Hook::kStack,
          .waiting = state::Waiting::gpu};
}

constexpr auto kHooks = std::to_array<Hook>({
    allocating("cuMemAlloc", after_allocate<Memory::device>),
    allocating("cuMemAllocManaged", after_allocate<Memory::managed>),
    allocating("cuMemAllocHost", after_allocate<Memory::pinned>),
    allocating("cuMemHostAlloc", after_allocate<Memory::pinned>),
    allocating("cuMemAllocAsync", after_allocate<Memory::pooled>),
    allocating("cuMemAllocFromPoolAsync", after_allocate<Memory::pooled>),
    allocating("cuMemHostRegister", after_map<Memory::pinned>),
    allocating("cuMemMap", after_map<Memory::mapped>),
    allocating("cuMemCreate", after_create),
    allocating("cuIpcOpenMemHandle", after_import),
    {.name = "cuMemAllocPitch",
     .after = after_allocate_pitch,
     .describe = describe_pitch,
     .traits = Hook::kStack},
    freeing("cuMemFree"),
    freeing("cuMemFreeHost"),
    freeing("cuMemFreeAsync"),
    freeing("cuMemHostUnregister"),
    freeing("cuIpcCloseMemHandle"),
    freeing("cuMemUnmap", after_unmap),
    {.name = "cuMemSetAccess", .after = after_set_access<2>},
    {.name = "cuMemPoolSetAccess", .after = after_set_access<1>},
});

}  // namespace

std::span<const Hook> memory_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
