// Turns what the state holds into plain evidence: work, addresses and places.
#pragma once

#include "attribution/running.h"
#include "explain/evidence.h"
#include "state/ledger.h"

namespace cudatrace::evidence {

// Without its arguments, and with no place looked up.
explain::Work record_of(const state::Work& work);
explain::Work record_of(const attribution::Running& running);
// Adds the arguments, and places each pointer among them.
void add_arguments(explain::Work& record, const attribution::Running& running);
void add_argument_bytes(explain::Work& record, const state::Work& work);
// For those that Triton adds to the kernel's own.
void drop_last_arguments(explain::Work& record, std::size_t count);

// Places an address that was handed over at `moment`.
explain::Placement place_address(std::uint64_t address, state::Tick moment);
// The guarded block that lay at or beside an address at `moment`; of an unknown kind if there was none.
explain::Placement place_by_guard(std::uint64_t address, state::Tick moment);
explain::Block block_of(const state::Allocation& allocation);
// Bindings hand a call on as they got it, and its status back.
bool is_binding(const Frame& frame);
// Whether a framework that hands out parts of its blocks made the call with this stack.
bool by_caching_allocator(StackId stack);

// Looks up the places of many sites at once, since each lookup of native lines starts a process.
class Places {
 public:
  Places& add(explain::Site& site);
  Places& add(explain::Placement& where);
  Places& add(explain::Work& work);
  void look_up();

 private:
  std::vector<explain::Site*> sites_;
};

inline explain::Site site_of(StackId stack) { return {stack, stack::place(stack)}; }

explain::Verdict verdict_of(Finding finding);

}  // namespace cudatrace::evidence
