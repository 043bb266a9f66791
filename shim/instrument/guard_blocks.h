// The guard's blocks, as the hooks on the driver need them.
//
// A block that stands for a driver's allocation has a twin: the least that the same call can allocate. The
// program's own calls make and free the twin, so their errors, waits and effects on captures are the
// driver's.
#pragma once

#include <span>
#include <variant>

#include "instrument/guard.h"
#include "instrument/guard_fence.h"
#include "instrument/guard_pages.h"
#include "state/ledger.h"

namespace cudatrace::instrument::guard {

// Programs bind textures to what cudaMalloc gives, and that needs more than the alignment it promises.
constexpr std::uint64_t kTextureAlignment = 512;

struct Block {
  state::Allocation allocation;
  Pages pages;
  std::shared_ptr<state::Context> context;
  std::optional<Queue> queue;  // that it was made in
  CUdeviceptr twin = 0;
  bool exported = false;
  bool outlives_context = false;
  bool left_behind = false;
  // In a pool, only a tensor's own stream gets its memory again. So a healthy program may free one that
  // another stream still uses, if it makes its own stream wait before that one's next allocation.
  std::vector<Queue> other_users;
  Fences ended_users;  // at the ends of those that have been destroyed
};

// A place for a chosen request, which one of the next two must then be given.
std::variant<Block, Obstacle> reserve(const Request& request);
void commit(Block block);
void cancel(const Block& block);

// The live block that holds `pointer`.
std::optional<Block> block_at(std::uint64_t pointer);
// Another process may keep its pages, so they are never reused.
void mark_exported(std::uint64_t address);
// Work with these pointers has been queued in `queue`.
void note_use(const Queue& queue, std::span<const std::uint64_t> pointers);
void before_end_of(const Queue& queue);
// As free(), with streams that may be of any context.
bool release(std::uint64_t address, std::span<const Queue> queues, StackId stack);

// Unmaps and reports what the GPU has got to by now. It does not wait.
void catch_up();
// For launches and frees, which come too thick to ask the driver at each.
void catch_up_if_due();
// Around a call that may end these contexts.
void before_end_of(std::span<const std::shared_ptr<state::Context>> contexts);
enum class ItsMemory : bool { stays, ends };
void after_end_of_contexts(ItsMemory memory);
// The last checks and the count. From then on the driver may be gone, and the guard leaves it alone.
void finish();
bool has_finished();

}  // namespace cudatrace::instrument::guard
