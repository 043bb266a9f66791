// The blocks that the guard has given to a framework in place of parts of its pool. Nothing here throws.
#pragma once

#include <cstdint>

#include <cuda.h>

namespace cudatrace::interpose::guarded {

enum class Framework : std::uint8_t { pytorch, cupy };

// A block in the current context, for use in the order of `stream`. Null if it must come from the pool.
void* take(Framework framework, std::uint64_t bytes, int device, CUstream stream,
           const void* caller) noexcept;
// False if it is not one of these.
bool give_back(const void* block) noexcept;
bool holds(const void* block) noexcept;
// In place of give_back(), for a block whose contents have moved to `heir`. A graph or another library may
// still have its address, so it stays mapped until end_heir() is told of the heir's end.
void leave_behind(const void* block, const void* heir) noexcept;
void end_heir(const void* heir) noexcept;

// Between these, the thread is in the framework's own allocator, whose blocks get no guard. They are no
// scope, since a framework's exception must meet no destructor of ours; the next allocation makes up for one.
void enter_pool() noexcept;
void leave_pool() noexcept;

// Laid out as PyTorch's Stat.
struct Tally {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;
};

// What the framework would have counted on one GPU, had the blocks been its own.
struct Usage {
  Tally blocks;
  Tally bytes;
};
Usage usage(Framework framework, int device) noexcept;
void reset_peaks(Framework framework, int device) noexcept;
void reset_totals(Framework framework, int device) noexcept;

}  // namespace cudatrace::interpose::guarded
