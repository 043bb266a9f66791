#include "state/tensors.h"

#include <algorithm>
#include <mutex>

#include "base/per_process.h"
#include "base/pointer_map.h"

namespace cudatrace::state {
namespace {

// A training step makes a tensor for each launch. So once it is warm, this does not use the heap.
struct Tensors {
  Tensors() { live.max_load_factor(0.8F); }

  std::mutex mutex;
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
  tensor.made = next_tick();
  const std::lock_guard lock(all.mutex);
  if (all.live.size() < kMostLiveTensors) {
    all.live.insert_or_assign(tensor.address, tensor);
  } else {
    all.missed = tensor.made;
  }
}

[[gnu::hot]] void free_tensor(std::uint64_t address, StackId stack) {
  Tensors& all = *tensors;
  const std::lock_guard lock(all.mutex);
  const auto found = all.live.find(address);
  if (found == all.live.end()) return;
  const TensorLife life{found->second, next_tick(), stack};
  all.live.erase(found);
  if (all.freed.size() < kMostFreedTensors) all.freed.emplace_back();
  all.freed[all.frees++ % kMostFreedTensors] = life;
  // The next free would wait for that line, which has long left the caches.
  __builtin_prefetch(all.freed.data() + std::min((all.frees + 1) % kMostFreedTensors, all.freed.size()), 1);
}

std::vector<TensorLife> tensors_at(std::uint64_t address) {
  return choose([&](const Tensor& each) { return address - each.address <= each.bytes; });
}

std::vector<TensorLife> all_tensors() {
  return choose([](const Tensor&) { return true; });
}

Tick last_missed_tensor() {
  const std::lock_guard lock(tensors->mutex);
  return tensors->missed;
}

}  // namespace cudatrace::state
