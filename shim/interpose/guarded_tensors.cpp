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
};

struct Blocks {
  std::mutex mutex;
  PointerMap<const void*, Block> live;
  std::map<const void*, const void*> left_behind;  // by heir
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

CUstream named(CUstream stream) { return stream != nullptr ? stream : CU_STREAM_LEGACY; }

// Takes it off the framework's books. False if it was not on them.
bool forget(const void* block) {
  const std::lock_guard lock(blocks->mutex);
  const auto found = blocks->live.find(block);
  if (found == blocks->live.end()) return false;
  remove(found->second.usage->blocks, 1);
  remove(found->second.usage->bytes, found->second.bytes);
  blocks->live.erase(found);
  return true;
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
    const auto address =
        guard::allocate({bytes, named(stream), stack::capture_for_tensor(), caller, true, kAlignment});
    if (!address) return;
    const auto rounded = static_cast<std::int64_t>((bytes + kAlignment - 1) / kAlignment * kAlignment);
    const std::lock_guard lock(blocks->mutex);
    Usage& usage = blocks->usage[{framework, device}];
    blocks->live.insert_or_assign(reinterpret_cast<void*>(*address), Block{&usage, rounded});
    add(usage.blocks, 1);
    add(usage.bytes, rounded);
    block = reinterpret_cast<void*>(*address);
  });
  return block;
}

bool give_back(const void* block) noexcept {
  bool known = false;
  shielded([&] {
    known = forget(block);
    if (known) guard::free(reinterpret_cast<std::uint64_t>(block), stack::capture_for_tensor());
  });
  return known;
}

void leave_behind(const void* block, const void* heir) noexcept {
  shielded([&] {
    if (!forget(block)) return;
    guard::mark_left_behind(reinterpret_cast<std::uint64_t>(block));
    const std::lock_guard lock(blocks->mutex);
    blocks->left_behind[heir] = block;
  });
}

void end_heir(const void* heir) noexcept {
  shielded([&] {
    std::unique_lock lock(blocks->mutex);
    const auto entry = blocks->left_behind.extract(heir);
    lock.unlock();
    if (entry) guard::free(reinterpret_cast<std::uint64_t>(entry.mapped()), stack::capture_for_tensor());
  });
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
