#include "instrument/guard.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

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
#include "report/report.h"
#include "state/captures.h"
#include "state/thread.h"

namespace cudatrace::instrument::guard {
namespace {

// cudaFree gives memory back to the GPU's other processes, so only small slots are kept after it.
constexpr std::uint64_t kLargestKeptAfterWait = 32 << 20;
constexpr std::chrono::microseconds kBetweenLooks{200};
constexpr int kFirstDriverWithArguments = 12040;  // cuFuncGetParamInfo
constexpr Seconds kPatienceWithUsers{10};
constexpr Seconds kPatienceWithOthers{0.1};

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

void add_user(Block& block, const Queue& queue) {
  const auto is_same = [&](const Queue& each) { return each.stream == queue.stream; };
  if (block.queue && !is_same(*block.queue) && std::ranges::none_of(block.other_users, is_same))
    block.other_users.push_back(queue);
}

// Only its own thread can name a per-thread stream.
bool can_name(const Queue& queue) {
  if (queue.context->ended) return false;
  if (queue.handle != CU_STREAM_PER_THREAD) return true;
  const driver::ContextScope scope(queue.context->handle);
  return stream_for(queue.handle) == queue.stream.get();
}

std::vector<Queue> streams_beside(const Block& block) {
  std::vector<Queue> queues;
  for (const auto& each : state::all_streams()) {
    const Queue queue{each->context, each->handle, each};
    if (each->context == block.context && !each->closed && can_name(queue)) queues.push_back(queue);
  }
  return queues;
}

// Its own stream is the first.
std::vector<Queue> users_of(const Block& block) {
  std::vector<Queue> queues;
  if (block.queue) queues.push_back(*block.queue);
  std::ranges::copy_if(block.other_users, std::back_inserter(queues), can_name);
  if (driver::version() >= kFirstDriverWithArguments) return queues;
  // With no arguments to go by, any busy stream may be using it.
  for (const Queue& queue : streams_beside(block)) {
    const bool busy = options().attribution == Attribution::off || queue.stream->unfinished_count() != 0;
    if (busy && std::ranges::count(queues, queue.stream, &Queue::stream) == 0) queues.push_back(queue);
  }
  return queues;
}

Fences fences_in(std::span<const Queue> queues) {
  Fences fences;
  for (const Queue& queue : queues) fences.emplace_back(std::make_shared<Fence>(queue))->place();
  return fences;
}

void retire(const Block& block, std::span<const Queue> queues, StackId stack) {
  const std::uint64_t address = block.allocation.address;
  state::free_allocations(address, 1, state::next_tick(), stack);
  if (blocks->finished) return;
  Fences users = canaries::remove(address, queues);
  std::ranges::move(fences_in(queues), std::back_inserter(users));
  users.insert(users.end(), block.ended_users.begin(), block.ended_users.end());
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
  const auto taken = slots::take(context->device, request, queue ? queue->stream.get() : nullptr);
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

void note_use(const Queue& queue, std::span<const std::uint64_t> pointers) {
  std::optional<StackId> left_behind;
  {
    const std::lock_guard lock(blocks->mutex);
    for (const std::uint64_t pointer : pointers) {
      const auto above = blocks->live.upper_bound(pointer);
      if (above == blocks->live.begin()) continue;
      Block& block = std::prev(above)->second;
      if (!block.allocation.guard->tensor || pointer > block.pages.end()) continue;
      add_user(block, queue);
      if (std::exchange(block.left_behind, false)) left_behind = block.allocation.stack;
    }
  }
  if (!left_behind) return;
  report::complain(
      fmt::format("the guard moved the tensor made at {} to share it, and work was then given the old copy; "
                  "name that place "
                  "in CUDATRACE_GUARD_SKIP (--guard-skip)",
                  stack::place(*left_behind)));
}

void use_on(std::uint64_t address, CUstream stream, int device) {
  // A default stream's handle does not say whose it is.
  const auto context = blocks->finished ? nullptr : primary_context(device);
  if (!context) return;
  const driver::ContextScope scope(context->handle);
  if (const auto queue = queue_of(stream != nullptr ? stream : CU_STREAM_LEGACY))
    note_use(*queue, {&address, 1});
}

void before_end_of(const Queue& queue) {
  const auto last = std::make_shared<Fence>(queue);
  const auto is_it = [&](const Queue& each) { return each.stream == queue.stream; };
  bool needed = false;
  {
    const std::lock_guard lock(blocks->mutex);
    for (auto& [address, block] : blocks->live) {
      if (std::erase_if(block.other_users, is_it) == 0) continue;
      std::erase_if(block.ended_users,
                    [](const auto& each) { return each->state() == Fence::State::passed; });
      block.ended_users.push_back(last);
      needed = true;
    }
  }
  if (needed) last->place();
}

bool free(std::uint64_t address, StackId stack) {
  const auto block = extract(address);
  if (!block) return false;
  retire(*block, blocks->finished || block->context->ended ? std::vector<Queue>() : users_of(*block), stack);
  return true;
}

// A stream that no argument gives away gets only a moment, since it may be one that never ends.
void await_work_on(std::uint64_t address) {
  const auto block = blocks->finished || state::any_capture() ? std::nullopt : block_at(address);
  if (!block) return;
  const Fences others = fences_in(streams_beside(*block));
  await(fences_in(users_of(*block)), kPatienceWithUsers);
  await(block->ended_users, kPatienceWithUsers);
  await(others, kPatienceWithOthers);
}

void mark_left_behind(std::uint64_t address) {
  const std::lock_guard lock(blocks->mutex);
  if (const auto found = blocks->live.find(address); found != blocks->live.end())
    found->second.left_behind = true;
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
