// Canaries in the slack behind guarded blocks. A check is a copy to pinned memory that is read once it has
// come, so it needs no kernel and no wait. Call these outside every lock.
#pragma once

#include "instrument/guard_fence.h"
#include "state/spoiled_canary.h"

namespace cudatrace::instrument::guard::canaries {

// Without a queue, the canary is in place for every stream when this returns.
void plant(const state::Allocation& block, const std::shared_ptr<state::Context>& context,
           const std::optional<Queue>& queue);
// Checks it a last time, in each of `queues` or else at once. Gives all that is still under way on its bytes.
Fences remove(std::uint64_t address, std::span<const Queue> queues);

using Suspect = state::SpoiledCanary::Suspect;
// Whether `pointer` leads into a block that has a canary, or to the canary itself.
bool is_watched(std::uint64_t pointer);
// `suspect` has been queued with these pointers.
void add_suspect(const Queue& queue, Suspect suspect, std::span<const std::uint64_t> pointers);
// Checks the blocks that have suspects in `queue` behind them, as far as the budget goes.
void check_behind(const Queue& queue, std::span<const std::uint64_t> pointers);

// The program has seen all finish that was queued before `began`, on `stream` or, if that is null, in the
// context.
void check_after_wait(const std::shared_ptr<state::Context>& context, const state::Stream* stream,
                      state::Tick began);
// Checks every canary of a context that is about to go.
void check_all(const std::shared_ptr<state::Context>& context);
void forget_ended_contexts();

// Reads the checks that have come, and reports what they show.
void collect();

}  // namespace cudatrace::instrument::guard::canaries
