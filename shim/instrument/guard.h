// The guard: an allocator whose blocks lie against unmapped addresses, so that a stray access faults.
// Call these shielded, and only if options().guard.on. None of them waits for the whole GPU.
#pragma once

#include <cstdint>
#include <optional>

#include <cuda.h>

#include "stack/stack.h"

namespace cudatrace::instrument::guard {

// What CUDA promises of an allocation.
constexpr std::uint64_t kAlignment = 256;

struct Request {
  std::uint64_t bytes = 0;  // exactly as the program asked
  // The stream in whose order the block is used; the default stream is CU_STREAM_LEGACY. Null if any stream
  // may use it at once, which is slower.
  CUstream stream = nullptr;
  StackId stack = StackId::none;
  const void* caller = nullptr;
  bool tensor = false;  // a framework's tensor or array, which the driver would never have heard of
  std::uint64_t alignment = kAlignment;  // a power of two, up to 512
};

// A block in the current context, entered in the ledger. Empty if it is filtered out or cannot be guarded,
// which is counted; the caller then allocates as the program would have.
std::optional<std::uint64_t> allocate(const Request& request);

// The block's memory must also last for the work that `stream`, of that GPU, holds at its free. The guard
// knows this by itself of a stream whose work has an argument into a tensor.
void use_on(std::uint64_t address, CUstream stream, int device);

// Takes a block back once its own stream, and those that use it, have finished what they hold now. False if
// no live block starts at `address`.
bool free(std::uint64_t address, StackId stack);

// Waits, with a bound, for all that may be writing to a block.
void await_work_on(std::uint64_t address);
// Its contents have moved elsewhere, so work that is still given it gets a warning.
void mark_left_behind(std::uint64_t address);

// Whether a live block starts at `address`.
bool owns(std::uint64_t address);

// Returns to the driver the memory that is kept for reuse, after a short wait for blocks that the GPU still
// uses. True if there was any. The hooks do this by themselves when an allocation by the driver fails.
bool give_back();

// While one lives, what this thread allocates from the driver is a framework's pool: not guarded, and not
// counted.
class Unguarded {
 public:
  Unguarded();
  ~Unguarded();
  Unguarded(const Unguarded&) = delete;
  Unguarded& operator=(const Unguarded&) = delete;
};

// Why a block that the filters chose has no guard.
enum class Obstacle : std::uint8_t { capture, no_room, managed, shared, pool, private_pool, unsupported };
// For a caller that finds an obstacle without asking allocate().
void count_unguarded(Obstacle obstacle);

}  // namespace cudatrace::instrument::guard
