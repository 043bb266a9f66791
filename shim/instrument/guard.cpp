#include "instrument/guard.h"

#include <map>

#include "base/options.h"
#include "base/per_process.h"
#include "diagnose/diagnose.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "instrument/guard_blocks.h"
#include "instrument/guard_canaries.h"
#include "instrument/guard_choice.h"
#include "instrument/guard_slots.h"
#include "instrument/last_look.h"
#include "state/captures.h"
#include "state/thread.h"

namespace cudatrace::instrument::guard {
namespace {

// cudaFree gives memory back to the GPU's other processes, so only small slots are kept after it.
constexpr std::uint64_t kLargestKeptAfterWait = 32 << 20;
constexpr std::chrono::microseconds kBetweenLooks{200};

struct Blocks {
  std::mutex mutex;
  std::map<std::uint64_t, Block> live;
  std::atomic<bool> finished = false;
  std::atomic<Clock::time_point> next_look{};
};

constinit PerProcess<Blocks> blocks;

state::Allocation lay_out(const Request& request, const Pages& pages, const state::Context& context) {
  const bool at_start = options().guard.at_start;
  const bool pooled = request.stream != nullptr && !request.tensor;
  const std::uint64_t rounded = round_up(request.bytes, request.alignment);
  return {
      .address = at_start ? pages.first : pages.end() - rounded,
      .bytes = request.bytes,
      .memory = pooled ? Memory::pooled : Memory::device,
      .device = context.device,
      .context = pooled ? nullptr : context.handle,
      .stack = request.stack,
      .caller = request.caller,
      .guard = state::Guarding{pages.first, pages.end(), static_cast<std::uint16_t>(rounded - request.bytes),
                               at_start, request.tensor}};
}

std::optional<Block> extract(std::uint64_t address) {
  const std::lock_guard lock(blocks->mutex);
  auto entry = blocks->live.extract(address);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

// A stream that the program has destroyed may still have work.
void add_closed_streams(const state::Context& context, CUstream handle, std::vector<Queue>& queues) {
  for (const auto& each : state::all_streams()) {
    if (each->handle == handle && each->context.get() == &context)
      queues.push_back({each->context, handle, each});
  }
}

void retire(const Block& block, std::span<const Queue> queues, StackId stack) {
  const std::uint64_t address = block.allocation.address;
  state::free_allocations(address, 1, state::next_tick(), stack);
  if (blocks->finished) return;
  Fences users = canaries::remove(address, queues.empty() ? std::nullopt : std::optional(queues.front()));
  for (const Queue& queue : queues) users.emplace_back(std::make_shared<Fence>(queue))->place();
  const bool kept = !block.exported && (!queues.empty() || block.pages.bytes <= kLargestKeptAfterWait);
  slots::put_back(block.pages, std::move(users), kept ? slots::Reuse::allowed : slots::Reuse::never);
  catch_up_if_due();
}

}  // namespace

std::variant<Block, Obstacle> reserve(const Request& request) {
  if (blocks->finished) return Obstacle::unsupported;
  if (state::any_capture()) return Obstacle::capture;
  const auto queue = request.stream != nullptr ? queue_of(request.stream) : std::nullopt;
  const auto context = queue ? queue->context : track_context(driver::current_context());
  if (!context || (request.stream != nullptr && !queue)) return Obstacle::unsupported;
  const driver::ContextScope scope(context->handle);
  const auto taken = slots::take(context->device, request.bytes, queue ? queue->stream.get() : nullptr);
  if (const auto* pages = std::get_if<Pages>(&taken))
    return Block{lay_out(request, *pages, *context), *pages, context, queue};
  return std::get<Obstacle>(taken);
}

void commit(Block block) {
  block.allocation.made = state::add_allocation(block.allocation);
  state::count(state::Thread::current().allocations);
  count_guarded();
  canaries::plant(block.allocation, block.context, block.queue);
  const std::lock_guard lock(blocks->mutex);
  blocks->live[block.allocation.address] = std::move(block);
}

void cancel(const Block& block) { slots::put_back(block.pages, {}, slots::Reuse::never); }

std::optional<std::uint64_t> allocate(const Request& request) {
  if (!is_chosen(request)) return std::nullopt;
  auto reserved = reserve(request);
  auto* block = std::get_if<Block>(&reserved);
  if (block == nullptr) {
    // After a fault nothing succeeds, which is no gap in the guard.
    if (diagnose::standing_fault() == FindingNumber::none) count_unguarded(std::get<Obstacle>(reserved));
    return std::nullopt;
  }
  const std::uint64_t address = block->allocation.address;
  commit(std::move(*block));
  return address;
}

std::optional<Block> block_at(std::uint64_t pointer) {
  const std::lock_guard lock(blocks->mutex);
  const auto above = blocks->live.upper_bound(pointer);
  if (above == blocks->live.begin()) return std::nullopt;
  const Block& block = std::prev(above)->second;
  return block.allocation.holds(pointer) ? std::optional(block) : std::nullopt;
}

bool owns(std::uint64_t address) {
  const std::lock_guard lock(blocks->mutex);
  return blocks->live.contains(address);
}

void mark_exported(std::uint64_t address) {
  const std::lock_guard lock(blocks->mutex);
  if (const auto found = blocks->live.find(address); found != blocks->live.end())
    found->second.exported = true;
}

bool release(std::uint64_t address, std::span<const Queue> queues, StackId stack) {
  const auto block = extract(address);
  if (block) retire(*block, queues, stack);
  return block.has_value();
}

bool free(std::uint64_t address, std::span<const CUstream> streams, StackId stack) {
  const auto block = extract(address);
  if (!block) return false;
  if (blocks->finished || block->context->ended) {
    retire(*block, {}, stack);
    return true;
  }
  const driver::ContextScope scope(block->context->handle);
  std::vector<Queue> queues;
  for (CUstream stream : streams) {
    if (auto queue = queue_of(stream)) {
      queues.push_back(std::move(*queue));
    } else {
      add_closed_streams(*block->context, stream, queues);
    }
  }
  retire(*block, queues, stack);
  return true;
}

bool give_back() {
  if (blocks->finished) return false;
  place_postponed();
  return slots::unmap_all_idle();
}

void catch_up() {
  if (blocks->finished) return;
  place_postponed();
  canaries::collect();
  slots::tidy();
}

void catch_up_if_due() {
  const Clock::time_point now = Clock::now();
  if (now < blocks->next_look.load(std::memory_order_relaxed)) return;
  blocks->next_look.store(now + kBetweenLooks, std::memory_order_relaxed);
  catch_up();
}

void before_end_of(std::span<const std::shared_ptr<state::Context>> contexts) {
  for (const auto& context : contexts) {
    if (blocks->finished) break;
    look_for_fault(*context);
    if (!context->fault_reported) canaries::check_all(context);
  }
  pause_fences();
}

void after_end_of_contexts(ItsMemory memory) {
  resume_fences();
  std::vector<std::uint64_t> ended;
  {
    const std::lock_guard lock(blocks->mutex);
    for (auto& [address, block] : blocks->live) {
      if (!block.context->ended) continue;
      block.outlives_context |= memory == ItsMemory::stays || block.allocation.memory == Memory::pooled;
      if (!block.outlives_context) ended.push_back(address);
    }
  }
  canaries::forget_ended_contexts();
  for (const std::uint64_t address : ended) {
    if (const auto block = extract(address)) cancel(*block);
  }
}

void finish() {
  for (const auto& context : state::all_contexts()) {
    if (!context->fault_reported) canaries::check_all(context);
  }
  blocks->finished = true;
  pause_fences();
  tell_of_gaps();
}

bool has_finished() { return blocks->finished; }

}  // namespace cudatrace::instrument::guard
