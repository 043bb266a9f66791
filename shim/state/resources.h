// What arrays, pools and virtual memory were made with. After a failure the driver cannot be asked, since the
// handle may be the very thing that is wrong.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include <cuda.h>

#include "base/per_process.h"

namespace cudatrace::state {

template <typename Facts>
class ByHandle {
 public:
  void add(std::uint64_t handle, const Facts& facts) {
    const std::lock_guard lock(table_->mutex);
    table_->facts[handle] = facts;
  }
  void remove(std::uint64_t handle) {
    const std::lock_guard lock(table_->mutex);
    table_->facts.erase(handle);
  }
  std::optional<Facts> find(std::uint64_t handle) {
    const std::lock_guard lock(table_->mutex);
    const auto found = table_->facts.find(handle);
    return found != table_->facts.end() ? std::optional(found->second) : std::nullopt;
  }
  std::unordered_map<std::uint64_t, Facts> all() {
    const std::lock_guard lock(table_->mutex);
    return table_->facts;
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<std::uint64_t, Facts> facts;
  };
  PerProcess<Table> table_;
};

// Physical memory from cuMemCreate, or a pool with its largest size.
struct Piece {
  std::uint64_t bytes = 0;
  CUmemAllocationHandleType handle_types{};
};

constinit inline ByHandle<CUDA_ARRAY3D_DESCRIPTOR> arrays;
constinit inline ByHandle<Piece> pieces;
constinit inline ByHandle<Piece> pools;
constinit inline ByHandle<std::uint64_t> reservations;  // their sizes, by address
// The ledger calls host memory pinned whether it was allocated or registered. Its stack tells which.
constinit inline ByHandle<bool> registering_stacks;

}  // namespace cudatrace::state
