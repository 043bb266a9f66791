#include "instrument/guard_work.h"

#include <map>

#include "base/per_process.h"
#include "instrument/guard_blocks.h"
#include "instrument/guard_canaries.h"
#include "instrument/guard_slots.h"
#include "state/graphs.h"
#include "state/modules.h"

namespace cudatrace::instrument::guard {
namespace {

// Most words are no pointers, and are told apart without a lock.
constexpr std::uint64_t kLowestAddress = 1ULL << 32;
constexpr std::uint64_t kHighestAddress = 1ULL << 57;
// Larger arguments are mostly tables with unused entries, which hold whatever was there before.
constexpr std::size_t kLargestTrustedArgument = 64;
// A healthy kernel may be given a stale pointer that it never uses, and would wait for the GPU each time.
constexpr int kMostTries = 4;

struct Tries {
  std::mutex mutex;
  std::map<std::pair<const state::Kernel*, StackId>, int> by_place;
};

constinit PerProcess<Tries> tries;

bool may_try(const state::Work& work) {
  const std::lock_guard lock(tries->mutex);
  int& count = tries->by_place[{work.kernel, work.stack}];
  return count < kMostTries && ++count != 0;
}

void for_each_pointer(const state::Work& work, std::size_t largest_argument, auto visit) {
  const auto offer = [&](std::uint64_t word) {
    if (word >= kLowestAddress && word < kHighestAddress) visit(word);
  };
  offer(work.copy.destination);
  offer(work.copy.source);
  const std::span<const std::byte> bytes = work.argument_bytes();
  if (work.kernel == nullptr || bytes.empty()) return;
  for (const state::Parameter& each : work.kernel->parameters) {
    if (each.size > largest_argument) continue;
    const std::size_t end = std::min<std::size_t>(each.offset + each.size, bytes.size());
    for (std::size_t at = round_up(each.offset, sizeof(void*)); at + sizeof(void*) <= end;
         at += sizeof(void*)) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at], sizeof word);
      offer(word);
    }
  }
}

void unmap_stale(const state::Work& work) {
  for_each_pointer(work, kLargestTrustedArgument, [&](std::uint64_t pointer) {
    if (slots::is_idle(pointer) && may_try(work)) slots::unmap_now(pointer);
  });
}

// A copy says exactly what it writes.
bool stays_inside(const CopyRange& copy) {
  const auto block = state::allocation_at_or_below(copy.destination);
  return block && copy.bytes != 0 && block->holds(copy.destination, copy.bytes);
}

std::vector<std::uint64_t> watched_pointers(const state::Work& work) {
  std::vector<std::uint64_t> pointers;
  if (work.kind == WorkKind::copy) {
    if (canaries::is_watched(work.copy.destination) && !stays_inside(work.copy))
      pointers.push_back(work.copy.destination);
  } else {
    for_each_pointer(work, SIZE_MAX, [&](std::uint64_t pointer) {
      if (canaries::is_watched(pointer)) pointers.push_back(pointer);
    });
  }
  return pointers;
}

}  // namespace

void before_work(const state::Work& work) {
  if (has_finished()) return;
  catch_up_if_due();
  unmap_stale(work);
  if (!work.graph) return;
  for (const auto& node : work.graph->nodes) unmap_stale(node->work);
}

void after_work(CUstream stream, const state::Work& work) {
  const auto queue = has_finished() ? std::nullopt : queue_of(stream);
  if (!queue) return;
  std::vector<std::uint64_t> given;
  std::vector<std::uint64_t> touched;
  const auto suspect = [&](const state::Work& each, StackId replayed) {
    for_each_pointer(each, SIZE_MAX, [&](std::uint64_t pointer) { given.push_back(pointer); });
    const std::vector<std::uint64_t> pointers = watched_pointers(each);
    if (!pointers.empty()) canaries::add_suspect(*queue, {.work = each, .replayed = replayed}, pointers);
    touched.insert(touched.end(), pointers.begin(), pointers.end());
  };
  if (work.graph) {
    for (const auto& node : work.graph->nodes) suspect(node->work, work.stack);
  } else {
    suspect(work, StackId::none);
  }
  note_use(*queue, given);
  canaries::check_behind(*queue, touched);
}

}  // namespace cudatrace::instrument::guard
