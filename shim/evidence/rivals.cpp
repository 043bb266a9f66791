#include "evidence/rivals.h"

#include <algorithm>

#include "evidence/records.h"
#include "explain/values.h"
#include "state/ledger.h"
#include "state/tensors.h"

namespace cudatrace::evidence {
namespace {

using attribution::Running;

constexpr std::size_t kMostRivals = 8;

struct Unordered {
  Running work;
  bool finished = false;
};

bool is_unfinished(const Running& work) {
  return std::ranges::any_of(work.stream->unfinished,
                             [&](const auto& each) { return &each.work == work.queued; });
}

// What was queued later and has finished did not wait for `work`, which has not. Graphs are left out: their
// nodes got their addresses long before they ran.
std::vector<Unordered> unordered_with(const Running& work, std::span<const Running> running,
                                      std::span<const state::StreamView> streams) {
  std::vector<Unordered> found;
  for (const state::StreamView& stream : streams) {
    for (const state::Work& each : stream.finished) {
      if (&stream != work.stream && each.began > work.queued->ended)
        found.push_back({{&stream, &each}, true});
    }
  }
  for (const Running& each : running) {
    if (each.stream != work.stream && each.node == nullptr && is_unfinished(each)) found.push_back({each});
  }
  return found;
}

// A plain allocation may hold many buffers, so only a tensor's extent is trusted.
bool is_same_memory(std::uint64_t address, const explain::Placement& where) {
  return address == where.address ||
         (where.block.tensor && address - where.block.address < where.block.bytes);
}

// Placing all arguments of all such work would take long.
bool may_use(const state::Work& work, const explain::Placement& where) {
  const explain::ByteView bytes = work.argument_bytes();
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(void*)) {
    if (is_same_memory(explain::read<std::uint64_t>(bytes, offset), where)) return true;
  }
  return is_same_memory(work.copy.destination, where);
}

// Where the memory was freed, if that was between the two calls.
StackId freed_between(std::uint64_t address, const state::Work& first, const Unordered& other) {
  const auto is_between = [&](state::Tick freed) {
    return freed > first.began && freed < other.work.queued->began;
  };
  for (const state::TensorLife& each : state::tensors_at(address)) {
    if (address - each.address < each.bytes && is_between(each.freed)) return each.freed_at;
  }
  // The driver's pool can make the later work wait, unseen.
  const auto block = other.finished ? state::freed_allocation_at(address) : std::nullopt;
  return block && is_between(block->freed) ? block->freed_at : StackId::none;
}

bool is_writable(const explain::Work& work, const explain::Pointer& pointer) {
  if (work.kind == WorkKind::copy) return pointer.argument == 0;
  const explain::Scalar type = explain::pointee_of(work, pointer);
  return type.size != 0 && !type.constant;
}

}  // namespace

std::vector<explain::Rival> find_rivals(const Running& work, const explain::Work& record,
                                        std::span<const Running> running,
                                        std::span<const state::StreamView> streams) {
  std::vector<explain::Rival> rivals;
  if (work.node != nullptr) return rivals;
  for (const Unordered& other : unordered_with(work, running, streams)) {
    for (const explain::Pointer& pointer : record.pointers) {
      if (!pointer.where.in_block() || !may_use(*other.work.queued, pointer.where)) continue;
      explain::Rival rival{record_of(other.work), pointer};
      add_arguments(rival.work, other.work);
      rival.freed = {freed_between(pointer.where.address, *work.queued, other)};
      // The same kernel on several streams shares its input, whatever the type says.
      const bool may_write = rival.work.code.name != record.code.name || rival.work.kind == WorkKind::copy;
      const auto writes_it = [&](const explain::Pointer& each) {
        return is_same_memory(each.where.address, pointer.where) && is_writable(rival.work, each);
      };
      if (!rival.freed && !(may_write && std::ranges::any_of(rival.work.pointers, writes_it))) continue;
      rivals.push_back(std::move(rival));
      if (rivals.size() == kMostRivals) return rivals;
    }
  }
  return rivals;
}

}  // namespace cudatrace::evidence
