#include "instrument/guard_canaries.h"

#include <algorithm>
#include <map>

#include "base/per_process.h"
#include "diagnose/overrun.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "instrument/guard_budget.h"
#include "instrument/guard_pages.h"

namespace cudatrace::instrument::guard::canaries {
namespace {

using Moment = state::SpoiledCanary::Moment;

// Rare in data, and finite in every floating-point type, for kernels that read too far and discard it.
constexpr std::byte kCanary{0xcb};
constexpr std::size_t kMostSuspects = 8;
// The budget of the checks that only narrow the suspects down. Those at a free and at the end are always
// made.
constexpr double kFirstChecks = 2000;
constexpr double kChecksEachSecond = 500;
constexpr std::size_t kMostUnderWay = 32;  // they take room in the program's launch queue
constexpr std::size_t kMostAfterWait = 64;
constexpr std::size_t kUnsuspectedAfterWait = 4;
constexpr std::size_t kBatch = 256;
constexpr Seconds kShortPatience{0.02};
constexpr Seconds kLastPatience{1.5};

struct Lead {
  std::shared_ptr<const Suspect> suspect;
  std::shared_ptr<state::Stream> stream;
};

// The leads of one stream for which there was no room.
struct Dropped {
  Lead last;
  std::uint64_t count = 0;
};

struct Watch {
  state::Allocation block;
  std::shared_ptr<state::Context> context;
  std::shared_ptr<Fence> planted;
  Fences checks;
  std::deque<Lead> leads;
  std::vector<Dropped> dropped;
  bool reported = false;

  std::uint64_t canary() const { return block.address + block.bytes; }
  bool is_planted_for(const Queue& queue) const {
    return planted->precedes(queue.stream.get()) || planted->state() == Fence::State::passed;
  }
  bool has_lead_in(const Queue& queue) const {
    return std::ranges::any_of(leads, [&](const Lead& each) { return each.stream == queue.stream; }) ||
           std::ranges::any_of(dropped,
                               [&](const Dropped& each) { return each.last.stream == queue.stream; });
  }
};

// The work that a check comes after: all that was queued before `tick`, in `stream` or, if that is null,
// anywhere.
struct Past {
  const state::Stream* stream = nullptr;
  state::Tick tick = 0;

  bool has(const Lead& lead) const {
    return (stream == nullptr || stream == lead.stream.get()) && lead.suspect->work.ended < tick;
  }
};

struct Check {
  std::shared_ptr<Watch> watch;
  std::shared_ptr<Fence> fence;
  Moment moment = Moment::end;
  Past past;
  std::shared_ptr<state::MarkerWords> landing;
};

struct Canaries {
  std::mutex mutex;
  std::map<std::uint64_t, std::shared_ptr<Watch>> watches;
  std::map<const void*, std::deque<Check>> under_way;  // by stream, in which they come in order
  std::size_t under_way_count = 0;
  std::uint64_t cursor = 0;  // where the last look after a wait ended
  Budget budget{kFirstChecks, kChecksEachSecond};

  const std::shared_ptr<Watch>* watch_at(std::uint64_t pointer) const {
    const auto above = watches.upper_bound(pointer);
    if (above == watches.begin()) return nullptr;
    const auto& watch = std::prev(above)->second;
    return pointer < watch->canary() + watch->block.guard->slack ? &watch : nullptr;
  }
};

constinit PerProcess<Canaries> all;

// Checks that are chosen under the lock, which keeps their blocks mapped, and queued outside it.
class Batch {
 public:
  Batch(Queue queue, Moment moment, Past past)
      : fence_(std::make_shared<Fence>(std::move(queue))), moment_(moment), past_(past) {}

  std::size_t size() const { return checks_.size(); }
  bool has(const Watch& watch) const { return !watch.checks.empty() && watch.checks.back() == fence_; }

  // A check that overtook the planting would find the bytes of an earlier block.
  void add(const std::shared_ptr<Watch>& watch) {
    if (watch->is_planted_for(fence_->queue())) add_planted(watch);
  }

  void add_planted(const std::shared_ptr<Watch>& watch) {
    if (has(*watch) || watch->reported || fence_->queue().context->device != watch->block.device) return;
    watch->checks.push_back(fence_);
    checks_.push_back({watch, fence_, moment_, past_});
  }

  void send() {
    if (checks_.empty()) return;
    const Queue& queue = fence_->queue();
    const driver::ContextScope scope(queue.context->handle);
    for (Check& check : checks_) {
      const std::size_t bytes = check.watch->block.guard->slack;
      check.landing = marker_words(*queue.context,
                                   round_up(bytes, sizeof(state::MarkerWord)) / sizeof(state::MarkerWord));
      if (check.landing && CT_DRIVER(cuMemcpyAsync)(check.landing->address(0), check.watch->canary(), bytes,
                                                    queue.handle) != CUDA_SUCCESS) {
        check.landing = nullptr;
      }
    }
    fence_->place();
    const std::lock_guard lock(all->mutex);
    auto& list = all->under_way[queue.stream ? static_cast<const void*>(queue.stream.get()) : queue.handle];
    list.insert(list.end(), checks_.begin(), checks_.end());
    all->under_way_count += checks_.size();
  }

  void send_and_read(Seconds patience) {
    send();
    if (!checks_.empty()) await({fence_}, patience);
    collect();
  }

 private:
  std::shared_ptr<Fence> fence_;
  Moment moment_;
  Past past_;
  std::vector<Check> checks_;
};

state::SpoiledCanary describe(const Check& check, std::span<const std::byte> seen) {
  const Watch& watch = *check.watch;
  const auto is_changed = [](std::byte each) { return each != kCanary; };
  const auto first = std::find_if(seen.begin(), seen.end(), is_changed);
  const auto last = std::find_if(seen.rbegin(), seen.rend(), is_changed).base();
  state::SpoiledCanary spoiled{watch.block,
                               static_cast<std::uint64_t>(first - seen.begin()),
                               static_cast<std::uint64_t>(std::count_if(first, last, is_changed)),
                               {first, last},
                               check.moment};
  for (const Lead& lead : watch.leads) {
    // What came behind the check in its own stream is cleared; another stream may have run beside it.
    if (check.past.has(lead) || !check.fence->is_on(lead.stream.get()))
      spoiled.suspects.push_back(*lead.suspect);
  }
  for (const Dropped& each : watch.dropped) spoiled.earlier_suspects += each.count;
  return spoiled;
}

std::optional<state::SpoiledCanary> read(const Check& check) {
  Watch& watch = *check.watch;
  std::erase(watch.checks, check.fence);
  if (watch.reported || !check.landing || check.fence->queue().context->ended ||
      check.fence->state() != Fence::State::passed) {
    return std::nullopt;
  }
  const auto seen = check.landing->bytes().first(watch.block.guard->slack);
  if (std::ranges::any_of(seen, [](std::byte each) { return each != kCanary; })) {
    watch.reported = true;
    return describe(check, seen);
  }
  std::erase_if(watch.leads, [&](const Lead& lead) { return check.past.has(lead); });
  std::erase_if(watch.dropped, [&](const Dropped& each) { return check.past.has(each.last); });
  return std::nullopt;
}

// The leads of a check that is under way stay, however many come after: they are the ones that it will name.
void add_lead(Watch& watch, const Lead& lead) {
  if (!watch.leads.empty() && watch.leads.back().suspect == lead.suspect) return;
  watch.leads.push_back(lead);
  if (watch.leads.size() <= kMostSuspects + watch.checks.size()) return;
  const auto dropped = watch.leads.begin() + static_cast<std::ptrdiff_t>(watch.checks.size());
  const auto same = std::ranges::find_if(
      watch.dropped, [&](const Dropped& each) { return each.last.stream == dropped->stream; });
  Dropped& tally = same != watch.dropped.end() ? *same : watch.dropped.emplace_back();
  tally = {*dropped, tally.count + 1};
  watch.leads.erase(dropped);
}

// A stream that frees or uses a block comes after its allocation by the program's own order, so to have it
// wait for the planting adds nothing to that order.
void check_in(const Queue& queue, const std::shared_ptr<Watch>& watch, bool frees) {
  const Opening opening(queue);
  if (!opening) return;
  std::unique_lock lock(all->mutex);
  const bool follows_allocation = frees || watch->has_lead_in(queue);
  lock.unlock();
  if (!(follows_allocation ? watch->planted->hold_back(queue) : watch->is_planted_for(queue))) return;
  Batch batch(queue, Moment::free, {queue.stream.get(), state::next_tick()});
  lock.lock();
  batch.add_planted(watch);
  lock.unlock();
  batch.send();
}

void check_at_once(const std::shared_ptr<Watch>& watch) {
  const auto queue = own_queue(watch->context);
  if (!queue) return;
  await({watch->planted}, kShortPatience);
  Batch batch(*queue, Moment::free, {nullptr, state::next_tick()});
  {
    const std::lock_guard lock(all->mutex);
    batch.add(watch);
  }
  batch.send_and_read(kShortPatience);
}

}  // namespace

void plant(const state::Allocation& block, const std::shared_ptr<state::Context>& context,
           const std::optional<Queue>& queue) {
  if (block.guard->slack == 0) return;
  const auto where = queue ? queue : own_queue(context);
  if (!where) return;
  const Opening opening(*where);
  if (!opening) return;
  const auto watch = std::make_shared<Watch>(Watch{block, context, std::make_shared<Fence>(*where)});
  if (CT_DRIVER(cuMemsetD8Async)(watch->canary(), static_cast<unsigned char>(kCanary), block.guard->slack,
                                 where->handle) != CUDA_SUCCESS) {
    return;
  }
  watch->planted->place();
  if (!queue) await({watch->planted}, kShortPatience);
  const std::lock_guard lock(all->mutex);
  all->watches[block.address] = watch;
}

Fences remove(std::uint64_t address, std::span<const Queue> queues) {
  std::unique_lock lock(all->mutex);
  const auto entry = all->watches.extract(address);
  if (!entry) return {};
  lock.unlock();
  const std::shared_ptr<Watch>& watch = entry.mapped();
  if (queues.empty()) check_at_once(watch);
  for (const Queue& queue : queues) check_in(queue, watch, &queue == queues.data());
  lock.lock();
  Fences fences = watch->checks;
  fences.push_back(watch->planted);
  return fences;
}

bool is_watched(std::uint64_t pointer) {
  const std::lock_guard lock(all->mutex);
  return all->watch_at(pointer) != nullptr;
}

void add_suspect(const Queue& queue, Suspect suspect, std::span<const std::uint64_t> pointers) {
  suspect.work.ended = state::next_tick();
  suspect.stream = queue.handle;
  const Lead lead{std::make_shared<const Suspect>(std::move(suspect)), queue.stream};
  const std::lock_guard lock(all->mutex);
  for (const std::uint64_t pointer : pointers) {
    if (const auto* watch = all->watch_at(pointer)) add_lead(**watch, lead);
  }
}

void check_behind(const Queue& queue, std::span<const std::uint64_t> pointers) {
  if (pointers.empty()) return;
  const Opening opening(queue);
  if (!opening) return;
  Batch batch(queue, Moment::launch, {queue.stream.get(), state::next_tick()});
  {
    const std::lock_guard lock(all->mutex);
    for (const std::uint64_t pointer : pointers) {
      const auto* watch = all->watch_at(pointer);
      if (watch == nullptr || batch.has(**watch)) continue;
      if (all->under_way_count + batch.size() >= kMostUnderWay || !all->budget.spend()) break;
      batch.add(*watch);
    }
  }
  batch.send();
}

void check_after_wait(const std::shared_ptr<state::Context>& context, const state::Stream* stream,
                      state::Tick began) {
  collect();
  std::unique_lock lock(all->mutex);
  if (all->watches.empty()) return;
  lock.unlock();
  const auto queue = own_queue(context);
  if (!queue) return;
  const Past past{stream, began};
  Batch batch(*queue, Moment::wait, past);
  lock.lock();
  // In turn, and also a few without suspects: a kernel may have found its way there by a pointer in memory.
  auto each = all->watches.upper_bound(all->cursor);
  std::size_t unsuspected = 0;
  for (std::size_t i = 0; i < all->watches.size() && batch.size() < kMostAfterWait; ++i, ++each) {
    if (each == all->watches.end()) each = all->watches.begin();
    const auto& [address, watch] = *each;
    if (watch->context != context || watch->reported) continue;
    const bool suspected =
        std::ranges::any_of(watch->leads, [&](const Lead& lead) { return past.has(lead); });
    if (!suspected && ++unsuspected > kUnsuspectedAfterWait) continue;
    if (!all->budget.spend()) break;
    batch.add(watch);
    all->cursor = address;
  }
  lock.unlock();
  batch.send_and_read(kShortPatience);
}

void check_all(const std::shared_ptr<state::Context>& context) {
  std::unique_lock lock(all->mutex);
  std::vector<std::uint64_t> addresses;
  Fences earlier;
  for (const auto& [address, watch] : all->watches) {
    if (watch->context != context) continue;
    addresses.push_back(address);
    earlier.push_back(watch->planted);
  }
  for (const auto& [stream, checks] : all->under_way) {
    for (const Check& check : checks) {
      if (check.fence->queue().context == context) earlier.push_back(check.fence);
    }
  }
  lock.unlock();
  const auto deadline = Clock::now() + kLastPatience;
  await(earlier, kLastPatience / 2);
  collect();
  const auto queue = addresses.empty() ? std::nullopt : own_queue(context);
  for (std::size_t next = 0; queue && next < addresses.size() && Clock::now() < deadline;) {
    Batch batch(*queue, Moment::end, {});
    lock.lock();
    for (; next < addresses.size() && batch.size() < kBatch; ++next) {
      if (const auto* watch = all->watch_at(addresses[next])) batch.add(*watch);
    }
    lock.unlock();
    batch.send_and_read(deadline - Clock::now());
  }
}

void forget_ended_contexts() {
  const std::lock_guard lock(all->mutex);
  std::erase_if(all->watches, [](const auto& each) { return each.second->context->ended.load(); });
}

void collect() {
  std::vector<state::SpoiledCanary> spoiled;
  {
    const std::lock_guard lock(all->mutex);
    for (auto& [stream, checks] : all->under_way) {
      for (; !checks.empty() && checks.front().fence->state() != Fence::State::pending; checks.pop_front()) {
        if (auto found = read(checks.front())) spoiled.push_back(std::move(*found));
        --all->under_way_count;
      }
    }
    std::erase_if(all->under_way, [](const auto& each) { return each.second.empty(); });
  }
  for (const state::SpoiledCanary& each : spoiled) diagnose::report_overrun(each);
}

}  // namespace cudatrace::instrument::guard::canaries
