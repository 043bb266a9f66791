// The pages that guarded blocks lie in. A slot is live, or spare for reuse, or doomed: waiting for the GPU to
// be done with it, so that it can be unmapped and its addresses put in quarantine.
#pragma once

#include <variant>

#include "instrument/guard.h"
#include "instrument/guard_fence.h"
#include "instrument/guard_pages.h"

namespace cudatrace::instrument::guard::slots {

// For a block that `stream` may use at once, or any stream if that is null. A context of `device` is current.
std::variant<Pages, Obstacle> take(int device, const Request& request, const state::Stream* stream);

enum class Reuse : bool { never, allowed };
void put_back(const Pages& pages, Fences users, Reuse reuse);

// Unmaps the doomed slots that the GPU is done with.
void tidy();
// Whether `address` is in a slot that is mapped, or in one that is mapped and not live.
bool holds(std::uint64_t address);
bool is_idle(std::uint64_t address);
// Unmaps an idle slot ahead of its turn, waiting briefly for the work that was entitled to it.
void unmap_now(std::uint64_t address);
// The same for all of them. True if there were any.
bool unmap_all_idle();
// The memory of those, which the program can have for the asking.
std::uint64_t idle_bytes(int device);
// What live slots hold beyond their blocks.
std::uint64_t padding_bytes(int device);

// Opens each slot to the GPUs that have been given access to its own.
void follow_peer_access();

}  // namespace cudatrace::instrument::guard::slots
