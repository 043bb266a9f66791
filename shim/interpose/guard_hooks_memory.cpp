// The guard's hooks on allocating, freeing and sharing memory, and on what ends it or opens it to other GPUs.
#include "diagnose/diagnose.h"
#include "driver/driver.h"
#include "instrument/guard_blocks.h"
#include "instrument/guard_choice.h"
#include "instrument/guard_sharing.h"
#include "instrument/guard_slots.h"
#include "interpose/guard_hooks.h"
#include "state/captures.h"
#include "state/resources.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

namespace guard = instrument::guard;

// The program's call goes on with other arguments, for the block's twin.
struct ForTwin : Memo {
  guard::Block block;
  decltype(CallWords::registers) arguments{};
};

void go_on_for_twin(Call& call, guard::Block block) {
  auto& kept = call.keep<ForTwin>();
  kept.block = std::move(block);
  kept.arguments = call.arguments.registers;
}

// Null if the call went as the program made it.
const guard::Block* restore(Call& call) {
  const ForTwin* kept = call.kept<ForTwin>();
  if (kept == nullptr) return nullptr;
  call.arguments.registers = kept->arguments;
  return &kept->block;
}

// The pools, other than the default ones, whose memory is as any other: by their GPU.
constinit state::ByHandle<int> ordinary_pools;

void after_create_pool(Call& call, view::CreatePool pool) {
  plain_after(call);
  if (!call.ok()) return;
  const CUmemPoolProps& made = *pool.properties();
  const auto handle = reinterpret_cast<std::uintptr_t>(*pool.made());
  ordinary_pools.remove(handle);
  if (made.allocType == CU_MEM_ALLOCATION_TYPE_PINNED && made.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
      made.handleTypes == CU_MEM_HANDLE_TYPE_NONE && made.maxSize == 0 && made.usage == 0) {
    ordinary_pools.add(handle, made.location.id);
  }
}

bool is_from_ordinary_pool(view::Allocate given) {
  const auto queue = guard::queue_of(given.call.stream_handle());
  if (!queue) return false;
  const int device = queue->context->device;
  CUmemoryPool pool = given.pool();
  CUmemoryPool usual = nullptr;
  if (!given.has_pool()) CT_DRIVER(cuDeviceGetMemPool)(&pool, device);
  CT_DRIVER(cuDeviceGetDefaultMemPool)(&usual, device);
  return pool == usual || ordinary_pools.find(reinterpret_cast<std::uintptr_t>(pool)) == device;
}

guard::Request request_of(const Call& call, std::uint64_t bytes) {
  return {.bytes = bytes,
          .stream = call.entry.stream_word >= 0 ? call.stream_handle() : nullptr,
          .stack = call.stack,
          .caller = origin_of(call),
          .alignment = guard::kTextureAlignment};
}

// An allocation that fails is none that ran unguarded, so an obstacle is counted only after the call.
struct Hindered : Memo {
  guard::Obstacle obstacle{};
};

bool reserve(Call& call, const guard::Request& request) {
  auto reserved = guard::reserve(request);
  auto* block = std::get_if<guard::Block>(&reserved);
  if (block != nullptr) {
    go_on_for_twin(call, std::move(*block));
  } else {
    call.keep<Hindered>().obstacle = std::get<guard::Obstacle>(reserved);
  }
  return block != nullptr;
}

void before_allocate(Call& call, view::Allocate given) {
  const guard::Request request = request_of(call, given.bytes());
  if (!guard::is_chosen(request)) return;
  if (request.stream != nullptr && !state::any_capture() && !is_from_ordinary_pool(given)) {
    call.keep<Hindered>().obstacle = guard::Obstacle::pool;
  } else if (reserve(call, request)) {
    given.set_bytes(1);
  }
}

void before_allocate_managed(Call& call, view::Allocate given) {
  if (guard::is_chosen(request_of(call, given.bytes())))
    call.keep<Hindered>().obstacle = guard::Obstacle::managed;
}

void after_plain_allocation(Call& call) {
  retry_if_short(call);
  const Hindered* hindered = call.kept<Hindered>();
  if (hindered != nullptr && call.ok()) guard::count_unguarded(hindered->obstacle);
  plain_after(call);
}

void after_create_memory(Call& call) {
  after_plain_allocation(call);
  if (call.ok()) guard::count_mapped(origin_of(call));
}

// Returns whether the program got a guarded block.
bool finish_allocation(Call& call, auto* made) {
  const guard::Block* reserved = restore(call);
  if (reserved != nullptr && call.ok()) {
    guard::Block block = *reserved;
    block.twin = std::exchange(*made, block.allocation.address);
    guard::commit(std::move(block));
    diagnose::check_environment();
    return true;
  }
  if (reserved != nullptr) {
    guard::cancel(*reserved);
    if (call.code() == CUDA_ERROR_OUT_OF_MEMORY) call.forward();
    if (call.ok()) guard::count_unguarded(guard::Obstacle::no_room);
  }
  after_plain_allocation(call);
  return false;
}

// The one failure that the guard can cause in a correct program must not pass for the program's own.
void admit_padding(std::uint64_t bytes) {
  std::size_t free = 0;
  std::size_t total = 0;
  if (CT_DRIVER(cuMemGetInfo)(&free, &total) != CUDA_SUCCESS || bytes <= free) return;
  if (bytes - free <= guard::slots::padding_bytes(state::current_device())) {
    report::complain(
        "an allocation failed that would have fitted but for the guard's padding; "
        "lower CUDATRACE_GUARD_MAX_PADDING (--guard-max-padding)");
  }
}

void after_allocate(Call& call, view::Allocate given) {
  finish_allocation(call, given.made());
  if (call.code() == CUDA_ERROR_OUT_OF_MEMORY) admit_padding(given.bytes());
}

std::uint64_t pitch_of(view::AllocatePitch given) {
  return guard::round_up(given.width(), guard::kTextureAlignment);
}

void before_allocate_pitch(Call& call, view::AllocatePitch given) {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(pitch_of(given), given.height(), &bytes)) return;
  const guard::Request request = request_of(call, bytes);
  if (guard::is_chosen(request) && reserve(call, request)) given.set_height(1);
}

void after_allocate_pitch(Call& call, view::AllocatePitch given) {
  if (finish_allocation(call, given.made())) *given.pitch() = pitch_of(given);
}

// The driver refuses any other address in our pages, as it should.
void before_free(Call& call, view::Free freed) {
  plain_before(call);
  const auto block = guard::block_at(freed.address());
  if (block && block->allocation.address == freed.address() && block->twin != 0) {
    go_on_for_twin(call, *block);
    freed.set_address(block->twin);
  }
}

void after_free(Call& call, view::Free freed) {
  const guard::Block* block = restore(call);
  if (block == nullptr) return plain_after(call);
  if (!call.ok()) return;
  if (call.entry.stream_word < 0) {
    guard::release(freed.address(), {}, call.stack);
  } else if (const auto queue = guard::queue_of(call.stream_handle());
             queue && !state::is_capturing(queue->handle)) {
    guard::release(freed.address(), {&*queue, 1}, call.stack);
  }
}

void before_export(Call& call, view::ExportMemory given) {
  const auto block = guard::block_at(given.address());
  if (!block || given.made() == nullptr) return;
  // The twin shows whether such memory can be shared at all: a pool's cannot.
  const CUresult allowed =
      block->twin != 0 ? CT_DRIVER(cuIpcGetMemHandle)(given.made(), block->twin) : CUDA_SUCCESS;
  call.answer(allowed == CUDA_SUCCESS ? guard::export_block(*block, *given.made()) : allowed);
}

void before_import(Call& call, view::Import given) {
  if (given.made() == nullptr) return;
  if (const auto result = guard::open_import(given.handle(), *given.made(), call.stack, origin_of(call)))
    call.answer(*result);
}

void before_close(Call& call, view::Free closed) {
  plain_before(call);
  if (const auto result = guard::close_import(closed.address(), call.stack)) call.answer(*result);
}

void after_unless_answered(Call& call) {
  if (!call.answered) plain_after(call);
}

void before_end(Call& call, auto is_affected) {
  auto contexts = state::all_contexts();
  std::erase_if(contexts, [&](const auto& each) { return !is_affected(*each); });
  guard::before_end_of(contexts);
  plain_before(call);
}

void before_release(Call& call, view::EndPrimary primary) {
  before_end(call, [&](const state::Context& each) {
    return each.primary && each.device == primary.device() && each.retains <= 1;
  });
}

void before_reset(Call& call, view::EndPrimary primary) {
  before_end(call,
             [&](const state::Context& each) { return each.primary && each.device == primary.device(); });
}

void before_destroy(Call& call, view::EndContext ended) {
  before_end(call, [&](const state::Context& each) { return each.handle == ended.context(); });
}

void before_destroy_green(Call& call, view::EndGreenContext green) {
  CUcontext handle = nullptr;
  CT_DRIVER(cuCtxFromGreenCtx)(&handle, green.context());
  before_end(call, [&](const state::Context& each) { return each.handle == handle; });
}

void after_end(Call& call) {
  plain_after(call);
  guard::after_end_of_contexts(guard::ItsMemory::ends);
}

// What was allocated in a green context is its primary context's, and stays.
void after_end_green(Call& call) {
  plain_after(call);
  guard::after_end_of_contexts(guard::ItsMemory::stays);
}

void after_access(Call& call) {
  plain_after(call);
  if (call.ok()) guard::slots::follow_peer_access();
}

template <typename Calls>
constexpr Hook kTakesMemory = hook<Calls, nullptr, after_plain_allocation>();

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::AllocateDevice, before_allocate, after_allocate>(),
    hook<view::AllocatePooled, before_allocate, after_allocate>(),
    hook<view::AllocatePitch, before_allocate_pitch, after_allocate_pitch>(),
    hook<view::AllocateManaged, before_allocate_managed, after_plain_allocation>(),
    hook<view::CreateMemory, nullptr, after_create_memory>(),
    hook<view::CreatePool, nullptr, after_create_pool>(),
    hook<view::FreeDevice, before_free, after_free>(),
    hook<view::ExportMemory, before_export>(),
    hook<view::Import, before_import, after_unless_answered>(),
    hook<view::FreeImported, before_close, after_unless_answered>(),
    hook<view::EndPrimaryRelease, before_release, after_end>(),
    hook<view::EndPrimaryReset, before_reset, after_end>(),
    hook<view::EndContext, before_destroy, after_end>(),
    hook<view::EndGreenContext, before_destroy_green, after_end_green>(),
    hook<view::EnablePeer, nullptr, after_access>(),
    hook<view::SetAccess, nullptr, after_access>(),
    kTakesMemory<view::CreateArrayFlat>,
    kTakesMemory<view::CreateArrayDeep>,
    kTakesMemory<view::NewContextRetained>,
    kTakesMemory<view::NewContextCreated>,
    kTakesMemory<view::LoadImage>,
    kTakesMemory<view::LoadFile>,
    kTakesMemory<view::FindFunction>,
    kTakesMemory<view::FunctionOfKernel>,
    kTakesMemory<view::Instantiate>,
});

}  // namespace

std::span<const Hook> guard_memory_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
