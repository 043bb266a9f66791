// The guard's hooks on questions about memory. The driver knows only our pages, and the program its blocks.
#include "driver/driver.h"
#include "instrument/guard_blocks.h"
#include "instrument/guard_slots.h"
#include "interpose/guard_hooks.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

namespace guard = instrument::guard;

// The driver takes this for what it is: the address of no allocation.
constexpr CUdeviceptr kNowhere = 0x1000;

struct Redirected : Memo {
  CUdeviceptr address = 0;
};

template <typename Calls>
void redirect(Call& call, Calls given, CUdeviceptr to) {
  call.keep<Redirected>().address = given.address();
  given.set_address(to);
}

template <typename Calls>
void restore(Call& call, Calls given) {
  if (const Redirected* kept = call.kept<Redirected>()) given.set_address(kept->address);
}

// Imports too.
std::optional<state::Allocation> guarded_at(CUdeviceptr address) {
  const auto found = state::allocation_at_or_below(address);
  return found && found->guard && found->holds(address) ? found : std::nullopt;
}

// Padding and spare slots are mapped, but are nothing to the program.
template <typename Calls>
void hide_padding(Call& call, Calls given) {
  if (guard::slots::holds(given.address()) && !guarded_at(given.address())) redirect(call, given, kNowhere);
}

void after_range(Call& call, view::AddressRange given) {
  restore(call, given);
  const auto block = call.ok() ? guarded_at(given.address()) : std::nullopt;
  if (block && given.base() != nullptr) *given.base() = block->address;
  if (block && given.bytes() != nullptr) *given.bytes() = block->bytes;
}

bool tells_how_it_was_allocated(CUpointer_attribute attribute) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return true;
    default:
      return false;
  }
}

// Empty where the driver's answer stands.
std::optional<CUresult> correct(CUpointer_attribute attribute, void* value, CUdeviceptr address) {
  const auto allocation = value != nullptr ? guarded_at(address) : std::nullopt;
  if (!allocation) return std::nullopt;
  const auto answer = [&](auto truth) {
    std::memcpy(value, &truth, sizeof truth);  // NOLINT(bugprone-sizeof-expression)
    return CUDA_SUCCESS;
  };
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) return answer(allocation->address);
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) return answer(allocation->bytes);
  const auto block = guard::block_at(address);
  if (block && block->twin != 0) {
    // A slot keeps its buffer id from one block to the next, and caches of registrations go by it.
    if (tells_how_it_was_allocated(attribute) || attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
      return CT_DRIVER(cuPointerGetAttribute)(value, attribute, block->twin);
  } else if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) {
    return answer(allocation->context);
  }
  return std::nullopt;
}

void after_attribute(Call& call, view::PointerAttribute given) {
  restore(call, given);
  if (!call.ok() && call.code() != CUDA_ERROR_INVALID_VALUE) return;
  if (const auto result = correct(given.attribute(), given.value(), given.address())) call.result = *result;
}

void after_attributes(Call& call, view::PointerAttributes given) {
  restore(call, given);
  for (unsigned i = 0; call.ok() && i < given.count(); ++i)
    correct(given.attributes()[i], given.values()[i], given.address());
}

// Virtual memory has no such attributes, and no allocation of the driver's has a handle to retain.
template <typename Calls>
void ask_twin(Call& call, Calls given) {
  if (!guard::slots::holds(given.address())) return;
  const auto block = guard::block_at(given.address());
  if (block && block->twin == 0 && Calls::kGroup == Group::SetPointerAttribute)
    return call.answer(CUDA_SUCCESS);
  redirect(call, given, block && block->twin != 0 ? block->twin : kNowhere);
}

void after_memory_info(Call& call, view::MemoryInfo given) {
  if (call.ok() && given.available() != nullptr)
    *given.available() += guard::slots::idle_bytes(state::current_device());
}

template <typename Calls>
constexpr Hook kAsksTwin = hook<Calls, &ask_twin<Calls>, &restore<Calls>>();

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::AddressRange, &hide_padding<view::AddressRange>, after_range>(),
    hook<view::PointerAttribute, &hide_padding<view::PointerAttribute>, after_attribute>(),
    hook<view::PointerAttributes, &hide_padding<view::PointerAttributes>, after_attributes>(),
    kAsksTwin<view::SetPointerAttribute>,
    kAsksTwin<view::RetainMemory>,
    hook<view::MemoryInfo, nullptr, after_memory_info>(),
});

}  // namespace

std::span<const Hook> guard_query_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
