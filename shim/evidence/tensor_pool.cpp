#include "evidence/tensor_pool.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "evidence/piles.h"
#include "evidence/records.h"
#include "state/tensors.h"

namespace cudatrace::evidence {
namespace {

using explain::Holding;
using state::TensorLife;
using state::Tick;

constexpr std::size_t kMostLines = 5;
constexpr std::uint64_t kSmallestShare = 100;  // a hundredth
constexpr std::size_t kMostStacks = 2048;

// The stacks that hold most come first, since there may be too many to read.
Origins read_origins(const std::vector<TensorLife>& tensors, Tick moment) {
  std::map<StackId, std::uint64_t> held;
  for (const TensorLife& each : tensors) held[each.stack] += each.lives_at(moment) ? each.bytes : 0;
  std::vector<StackId> stacks;
  stacks.reserve(held.size());
  for (const auto& [stack, bytes] : held) stacks.push_back(stack);
  std::ranges::sort(stacks, std::greater(), [&](StackId stack) { return held[stack]; });
  stacks.resize(std::min(stacks.size(), kMostStacks));

  Origins origins;
  for (const StackId stack : stacks) origins[stack] = origin_of(stack, stack::resolve_symbols(stack));
  return origins;
}

void add_lines(explain::TensorPool& pool, const std::vector<TensorLife>& live, Origins& origins,
               std::uint64_t held) {
  std::map<StackId, Holding> by_stack;
  for (const TensorLife& each : live) {
    const auto origin = origins.find(each.stack);
    if (origin == origins.end()) continue;
    Holding& holding = by_stack.try_emplace(each.stack, Holding{origin->second.site}).first->second;
    holding.bytes += each.bytes;
    ++holding.count;
    holding.backward = each.backward;
    if (origin->second.in_model && !each.backward) pool.in_model += each.bytes;
  }
  std::vector<Holding> holdings;
  holdings.reserve(by_stack.size());
  for (auto& [stack, holding] : by_stack) holdings.push_back(std::move(holding));
  pool.lines = merge_by_line(holdings, held, Offsets::are_lines);
  // A program in C++ has lines only after the slow lookup.
  for (Holding& each : pool.lines) {
    if (origins[each.site.stack].call.empty()) each.site = site_of(each.site.stack);
  }
}

// An expandable segment gives back its unused pieces, and a graph's pool would not be released anyway.
void add_split_blocks(explain::TensorPool& pool, const std::vector<TensorLife>& live) {
  std::map<std::uint64_t, explain::SplitBlock> blocks;  // by address
  for (const TensorLife& each : live) {
    const auto block = state::allocation_at_or_below(each.address);
    if (!block || block->memory != Memory::device || each.captured) continue;
    const explain::SplitBlock whole{block->bytes, block->bytes, {each.stack}};
    explain::SplitBlock& split = blocks.try_emplace(block->address, whole).first->second;
    split.unused -= std::min(split.unused, each.bytes);
  }
  for (const auto& [address, each] : blocks) {
    pool.split += each.unused;
    if (each.unused > pool.worst.unused) pool.worst = each;
  }
  pool.split = std::min(pool.split, pool.cached);
  if (pool.worst.pinned_by) pool.worst.pinned_by = site_of(pool.worst.pinned_by.stack);
}

}  // namespace

std::optional<explain::TensorPool> survey_tensors(const Refusal& refusal, std::uint64_t reserved) {
  const Tick moment = refusal.short_since;
  std::vector<TensorLife> tensors = state::all_tensors();
  const bool has_all = state::last_missed_tensor() == 0;
  if (!refusal.shortage || (!refusal.tensor && (tensors.empty() || !has_all))) return std::nullopt;
  // One that is gone by now and lay in no known block still shows how a loop turned.
  std::erase_if(tensors, [&](const TensorLife& each) {
    const auto block = state::allocation_at_or_below(each.address);
    const bool in_block = block && block->holds(each.address);
    return each.made > moment || (in_block ? block->device != refusal.device : each.lives_at(moment));
  });
  std::vector<TensorLife> live;
  std::ranges::copy_if(tensors, std::back_inserter(live),
                       [&](const auto& each) { return each.lives_at(moment); });

  explain::TensorPool pool;
  for (const TensorLife& each : live) pool.allocated += each.bytes;
  const std::uint64_t followed = pool.allocated;
  if (refusal.tensor) {
    pool.allocated = refusal.tensor->allocated;
    reserved = refusal.tensor->reserved;
  }
  pool.cached = reserved - std::min(reserved, pool.allocated);

  Origins origins = read_origins(tensors, moment);
  add_lines(pool, live, origins, refusal.shortage->held);
  add_split_blocks(pool, live);
  pool.piles = find_piles(tensors, origins, moment);
  // A pile that has filled our table has probably gone on growing.
  for (explain::Pile& each : pool.piles) {
    each.incomplete = !has_all && followed < pool.allocated && each.holding.count > live.size() / 2;
    if (each.incomplete) each.holding.bytes += pool.allocated - followed;
  }
  return pool;
}

std::vector<Holding> merge_by_line(const std::vector<Holding>& holdings, std::uint64_t held,
                                   Offsets offsets) {
  std::vector<Holding> largest_first = holdings;
  std::ranges::stable_sort(largest_first, std::greater(), &Holding::bytes);
  std::map<std::tuple<std::string, bool, StackId>, Holding> by_place;
  for (const Holding& each : largest_first) {
    const bool apart = offsets == Offsets::tell_nothing && contains(each.site.place, "+0x");
    const std::tuple key{each.site.place, each.backward, apart ? each.site.stack : StackId::none};
    Holding& line = by_place.try_emplace(key, Holding{each.site, 0, 0, each.backward}).first->second;
    line.bytes += each.bytes;
    line.count += each.count;
  }
  std::vector<Holding> lines;
  for (auto& [place, line] : by_place) {
    if (line.bytes >= held / kSmallestShare) lines.push_back(std::move(line));
  }
  std::ranges::stable_sort(lines, std::greater(), &Holding::bytes);
  lines.resize(std::min(lines.size(), kMostLines));
  return lines;
}

}  // namespace cudatrace::evidence
