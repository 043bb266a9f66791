// PyTorch's tensors: those that are live, and those that were freed last. Strictly they are storages, which
// views share. Adding and freeing are quick; a question reads all that is kept.
#pragma once

#include "state/work.h"

namespace cudatrace::state {

struct Tensor {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;      // as the allocator rounded it
  std::uint64_t requested = 0;  // 0 if unknown
  StackId stack = StackId::none;
  bool captured = false;  // it was made during a capture, and so probably belongs to the graph
  bool backward = false;  // the backward pass made it, and `stack` leads to the forward line
  Tick made = 0;
};

struct TensorLife : Tensor {
  Tick freed = 0;  // 0 while it is live
  StackId freed_at = StackId::none;

  bool lives_at(Tick moment) const { return made < moment && (freed == 0 || freed > moment); }
};

// These bound the memory at about 9 MiB. A tensor that would be one too many is left out.
constexpr std::size_t kMostLiveTensors = 100'000;
constexpr std::size_t kMostFreedTensors = 16'384;

void add_tensor(Tensor tensor);
void free_tensor(std::uint64_t address, StackId stack);

// Those that hold or held `address`, or end just before it. Oldest first.
std::vector<TensorLife> tensors_at(std::uint64_t address);
// Oldest first.
std::vector<TensorLife> all_tensors();
// When a tensor was last left out; 0 if none was.
Tick last_missed_tensor();

}  // namespace cudatrace::state
