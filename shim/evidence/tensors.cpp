#include "evidence/tensors.h"

#include <algorithm>

#include "evidence/records.h"
#include "state/ledger.h"
#include "state/tensors.h"

namespace cudatrace::evidence {
namespace {

using explain::Placement;
using state::TensorLife;
using state::Tick;
using enum Placement::Kind;

std::uint64_t end_of(const TensorLife& tensor) {
  return tensor.address + (tensor.requested != 0 ? tensor.requested : tensor.bytes);
}

// A graph's pool keeps what its tensors leave, and torch.compile goes on using that with no allocation.
bool outlives_its_free(const TensorLife& tensor) {
  return tensor.captured || std::ranges::any_of(stack::resolve_symbols(tensor.stack), [](const Frame& each) {
           return each.file.ends_with("/torch/_inductor/cudagraph_trees.py");
         });
}

// Tensors that lay at this address before the driver's block did are none of its own.
std::vector<TensorLife> tensors_in_block(const Placement& where) {
  const auto block = where.block.freed ? state::freed_allocation_at(where.block.address)
                                       : state::allocation_at_or_below(where.block.address);
  if (!block) return {};
  std::vector<TensorLife> tensors = state::tensors_at(where.address);
  std::erase_if(tensors, [&](const TensorLife& each) { return each.made < block->made; });
  return tensors;
}

// The one that held the address at that moment, or ended just before it, or else had held it last.
const TensorLife* owner_of(std::uint64_t address, const std::vector<TensorLife>& tensors, Tick moment) {
  const auto last = [&](auto test) {
    const auto found = std::find_if(tensors.rbegin(), tensors.rend(), test);
    return found != tensors.rend() ? &*found : nullptr;
  };
  const TensorLife* holder =
      last([&](const TensorLife& each) { return each.made < moment && address < each.address + each.bytes; });
  if (holder != nullptr && holder->lives_at(moment)) return holder;
  if (const auto* before = last([&](const TensorLife& each) { return each.lives_at(moment); })) return before;
  const bool is_gone = holder != nullptr && address < end_of(*holder) &&
                       holder->freed > state::last_missed_tensor() && !outlives_its_free(*holder);
  return is_gone ? holder : nullptr;
}

}  // namespace

Placement narrow_to_tensor(Placement where, Tick given, Tick queued) {
  if (!where.in_block() || where.block.tensor) return where;
  const std::vector<TensorLife> tensors = tensors_in_block(where);
  const TensorLife* tensor = owner_of(where.address, tensors, given);
  if (tensor == nullptr) return where;

  explain::Block& block = where.block;
  block.address = tensor->address;
  block.bytes = end_of(*tensor) - tensor->address;
  block.made = {tensor->stack};
  block.pool = block.tensor = true;
  block.rounded = tensor->requested == 0;
  if (where.address >= block.end()) where.kind = past_end;
  // A tensor may be freed as soon as its work is queued: whoever gets the memory next waits in the stream.
  if (where.kind == past_end || tensor->lives_at(queued) || outlives_its_free(*tensor)) return where;

  block.freed = {tensor->freed_at};
  const auto took_its_place = [&](const TensorLife& each) {
    return each.made > tensor->freed && each.made < queued && where.address < each.address + each.bytes;
  };
  if (where.kind == freed_later) where.kind = inside;
  if (where.kind == inside && std::ranges::any_of(tensors, took_its_place)) where.kind = reallocated;
  return where;
}

Placement place_in_tensor(std::uint64_t address) {
  const Tick now = state::next_tick();
  return narrow_to_tensor(place_address(address, now), now, now);
}

}  // namespace cudatrace::evidence
