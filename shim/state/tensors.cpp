#include "state/tensors.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <span>
#include <utility>

#include "base/per_process.h"
#include "base/pointer_map.h"

namespace cudatrace::state {
namespace {

// A training step makes a tensor for each launch. So once it is warm, this does not use the heap.
struct Tensors {
  Tensors() { live.max_load_factor(0.8F); }

  TensorLife& next_change() {
    if (change_count == changes.size()) [[unlikely]]
      apply_changes();
    return changes[change_count++];
  }

  // The tables have left the caches by the next tensor. In a batch their misses overlap.
  [[gnu::noinline]] void apply_changes() {
    for (const TensorLife& each : std::span(changes).first(std::exchange(change_count, 0)))
      each.freed == 0 ? add(each) : bury(each);
  }

  void add(const Tensor& tensor) {
    if (live.size() < kMostLiveTensors) {
      live.insert_or_assign(tensor.address, tensor);
    } else {
      missed = tensor.made;
    }
  }

  void bury(const TensorLife& end) {
    const auto found = live.find(end.address);
    if (found == live.end()) return;
    if (freed.size() < kMostFreedTensors) freed.emplace_back();
    freed[frees++ % kMostFreedTensors] = {found->second, end.freed, end.freed_at};
    live.erase(found);
  }

  std::mutex mutex;
  std::size_t change_count = 0;
  std::array<TensorLife, 32> changes;  // of a free, only the address and the last two fields count
  PointerMap<std::uintptr_t, Tensor> live;
  std::vector<TensorLife> freed;  // a ring
  std::size_t frees = 0;
  Tick missed = 0;
};

constinit PerProcess<Tensors> tensors;

std::vector<TensorLife> choose(auto is_chosen) {
  std::vector<TensorLife> chosen;
  {
    const std::lock_guard lock(tensors->mutex);
    tensors->apply_changes();
    std::ranges::copy_if(tensors->freed, std::back_inserter(chosen), is_chosen);
    for (const auto& [address, each] : tensors->live) {
      if (is_chosen(each)) chosen.push_back({each});
    }
  }
  std::ranges::sort(chosen, {}, &Tensor::made);
  return chosen;
}

}  // namespace

[[gnu::hot]] void add_tensor(Tensor tensor) {
  Tensors& all = *tensors;
  const Tick now = next_tick();
  const std::lock_guard lock(all.mutex);
  TensorLife& change = all.next_change();
  change = {tensor};
  change.made = now;
}

[[gnu::hot]] void free_tensor(std::uint64_t address, StackId stack) {
  Tensors& all = *tensors;
  const Tick now = next_tick();
  const std::lock_guard lock(all.mutex);
  TensorLife& change = all.next_change();
  change.address = address;
  change.freed = now;
  change.freed_at = stack;
}

std::vector<TensorLife> tensors_at(std::uint64_t address) {
  return choose([&](const Tensor& each) { return address - each.address <= each.bytes; });
}

std::vector<TensorLife> all_tensors() {
  return choose([](const Tensor&) { return true; });
}

Tick last_missed_tensor() {
  const std::lock_guard lock(tensors->mutex);
  tensors->apply_changes();
  return tensors->missed;
}

}  // namespace cudatrace::state
