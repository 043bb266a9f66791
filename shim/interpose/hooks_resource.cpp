// Hooks that keep what arrays, pools and virtual memory were made with. A handle is forgotten before the call
// that ends it: afterwards another thread may already have been given the same one.
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "interpose/hook.h"
#include "state/context_settings.h"
#include "state/resources.h"

namespace cudatrace::interpose {
namespace {

std::uint64_t number_of(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

void after_create_flat(Call& call, view::CreateArray array) {
  if (!call.ok()) return;
  const auto& shape = *static_cast<const CUDA_ARRAY_DESCRIPTOR*>(array.shape());
  state::arrays.add(number_of(*array.made()),
                    {shape.Width, shape.Height, 0, shape.Format, shape.NumChannels});
}

void after_create_deep(Call& call, view::CreateArray array) {
  if (call.ok())
    state::arrays.add(number_of(*array.made()), *static_cast<const CUDA_ARRAY3D_DESCRIPTOR*>(array.shape()));
}

void before_destroy(Call& /*call*/, view::DestroyArray ended) {
  state::arrays.remove(number_of(ended.array()));
}

void before_release(Call& /*call*/, view::ReleaseMemory ended) { state::pieces.remove(ended.handle()); }

void after_create_pool(Call& call, view::CreatePool pool) {
  if (call.ok())
    state::pools.add(number_of(*pool.made()), {pool.properties()->maxSize, pool.properties()->handleTypes});
}

void before_destroy_pool(Call& /*call*/, view::DestroyPool ended) {
  state::pools.remove(number_of(ended.pool()));
}

void after_reserve(Call& call, view::Reserve range) {
  if (call.ok()) state::reservations.add(*range.made(), range.bytes());
}

// This call often fails, and its reservation then lives on.
void after_unreserve(Call& call, view::Unreserve range) {
  if (call.ok()) state::reservations.remove(range.address());
}

void after_set_limit(Call& call, view::SetLimit set) {
  if (!call.ok()) return;
  if (const auto context = instrument::track_context(driver::current_context()))
    state::set_limit(*context, set.limit(), set.value());
}

void after_create_texture(Call& call) {
  if (call.ok()) state::has_textures = true;
}

constexpr auto kHooks = std::to_array<Hook>({
    hook<view::CreateArrayFlat, nullptr, after_create_flat>(),
    hook<view::CreateArrayDeep, nullptr, after_create_deep>(),
    hook<view::DestroyArray, before_destroy>(),
    hook<view::ReleaseMemory, before_release>(),
    hook<view::CreatePool, nullptr, after_create_pool>(),
    hook<view::DestroyPool, before_destroy_pool>(),
    hook<view::Reserve, nullptr, after_reserve>(),
    hook<view::Unreserve, nullptr, after_unreserve>(),
    hook<view::SetLimit, nullptr, after_set_limit>(),
    hook<view::CreateTexture, nullptr, after_create_texture>(),
});

}  // namespace

std::span<const Hook> resource_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
