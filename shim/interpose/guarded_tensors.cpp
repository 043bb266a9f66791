#include "interpose/guarded_tensors.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/per_process.h"
#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "instrument/guard.h"
#include "interpose/dispatch.h"
#include "stack/autograd.h"

namespace cudatrace::interpose::guarded {
namespace {

namespace guard = instrument::guard;

// What both frameworks promise, and round sizes to. Libraries choose their kernels by it, and so their
// results.
constexpr std::uint64_t kAlignment = 512;

struct Block {
  Usage* usage = nullptr;
  std::int64_t bytes = 0;
  CUcontext context = nullptr;
  std::vector<CUstream> streams;  // its own is the first
};

struct Blocks {
  std::mutex mutex;
  PointerMap<const void*, Block> live;
  std::map<std::pair<Framework, int>, Usage> usage;
};

constinit PerProcess<Blocks> blocks;

struct InPool {
  std::optional<guard::Unguarded> scope;
};

void add(Tally& tally, std::int64_t amount) {
  tally.current += amount;
  tally.peak = std::max(tally.peak, tally.current);
  tally.added += amount;
}

void remove(Tally& tally, std::int64_t amount) {
  tally.current -= amount;
  tally.removed += amount;
}

// A thread without Python frames, or a node that no line made, needs the slower unwind.
StackId tensor_stack() {
  const StackId python = stack::capture_forward();
  return python != StackId::none ? python : stack::capture();
}

CUstream named(CUstream stream) { return stream != nullptr ? stream : CU_STREAM_LEGACY; }

// In a pool, only the block's own stream gets it again. So a healthy program may free a tensor that another
// stream still uses, if it makes its own stream wait before that one's next allocation.
void add_busy_streams(CUcontext context, std::vector<CUstream>& streams) {
  for (const auto& each : state::all_streams()) {
    if (each->context->handle != context || each->handle == CU_STREAM_PER_THREAD ||
        std::ranges::count(streams, each->handle) != 0)
      continue;
    if (each->unfinished_count() != 0) streams.push_back(each->handle);
  }
}

// Changes the usage of one GPU under the lock.
void with_usage(Framework framework, int device, auto change) noexcept {
  shielded([&] {
    const std::lock_guard lock(blocks->mutex);
    change(blocks->usage[{framework, device}]);
  });
}

}  // namespace

void* take(Framework framework, std::uint64_t bytes, int device, CUstream stream,
           const void* caller) noexcept {
  void* block = nullptr;
  shielded([&] {
    const auto context = instrument::track_context(driver::current_context());
    // Another thread may free it, and could not name this thread's own stream.
    if (!context || context->device != device || stream == CU_STREAM_PER_THREAD)
      return guard::count_unguarded(guard::Obstacle::unsupported);
    const auto address = guard::allocate({bytes, named(stream), tensor_stack(), caller, true, kAlignment});
    if (!address) return;
    const auto rounded = static_cast<std::int64_t>((bytes + kAlignment - 1) / kAlignment * kAlignment);
    const std::lock_guard lock(blocks->mutex);
    Usage& usage = blocks->usage[{framework, device}];
    blocks->live.insert_or_assign(reinterpret_cast<void*>(*address),
                                  Block{&usage, rounded, context->handle, {named(stream)}});
    add(usage.blocks, 1);
    add(usage.bytes, rounded);
    block = reinterpret_cast<void*>(*address);
  });
  return block;
}

void use_on(const void* block, CUstream stream) noexcept {
  shielded([&] {
    const std::lock_guard lock(blocks->mutex);
    const auto found = blocks->live.find(block);
    if (found != blocks->live.end() && std::ranges::count(found->second.streams, named(stream)) == 0)
      found.value().streams.push_back(named(stream));
  });
}

bool give_back(const void* block) noexcept {
  std::vector<CUstream> streams;
  shielded([&] {
    CUcontext context = nullptr;
    {
      const std::lock_guard lock(blocks->mutex);
      const auto found = blocks->live.find(block);
      if (found == blocks->live.end()) return;
      context = found->second.context;
      streams = std::move(found.value().streams);
      remove(found->second.usage->blocks, 1);
      remove(found->second.usage->bytes, found->second.bytes);
      blocks->live.erase(found);
    }
    add_busy_streams(context, streams);
    guard::free(reinterpret_cast<std::uint64_t>(block), streams, tensor_stack());
  });
  return !streams.empty();
}

bool holds(const void* block) noexcept {
  bool held = false;
  shielded([&] {
    const std::lock_guard lock(blocks->mutex);
    held = blocks->live.contains(block);
  });
  return held;
}

void enter_pool() noexcept {
  shielded([] { PerThread<InPool>::get().scope.emplace(); });
}

void leave_pool() noexcept {
  if (InPool* in_pool = PerThread<InPool>::peek()) in_pool->scope.reset();
}

Usage usage(Framework framework, int device) noexcept {
  Usage copy;
  with_usage(framework, device, [&](const Usage& usage) { copy = usage; });
  return copy;
}

void reset_peaks(Framework framework, int device) noexcept {
  with_usage(framework, device, [](Usage& usage) {
    for (Tally* each : {&usage.blocks, &usage.bytes}) each->peak = each->current;
  });
}

void reset_totals(Framework framework, int device) noexcept {
  with_usage(framework, device, [](Usage& usage) {
    for (Tally* each : {&usage.blocks, &usage.bytes}) each->added = each->removed = 0;
  });
}

}  // namespace cudatrace::interpose::guarded
