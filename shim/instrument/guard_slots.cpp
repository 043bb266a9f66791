#include "instrument/guard_slots.h"

#include <algorithm>
#include <map>

#include "base/options.h"
#include "base/per_process.h"
#include "driver/driver.h"
#include "instrument/guard_budget.h"
#include "state/captures.h"
#include "state/peers.h"
#include "state/startup.h"

namespace cudatrace::instrument::guard::slots {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
// Unmapping a slot and making another takes about 90 microseconds, and more for a large one. None of those
// calls waits for the GPU.
constexpr double kFirstQuarantines = 4000;
constexpr double kQuarantinesEachSecond = 500;
constexpr std::uint64_t kBytesOfOneQuarantine = 32 * kMiB;
constexpr std::size_t kMostInQuarantine = 4096;
constexpr std::uint64_t kMostBytesInQuarantine = 128 * 1024 * kMiB;  // of addresses
// This much of each size rests, so that an address does not come back with the very next allocation.
constexpr std::uint64_t kRestingBytes = 32 * kMiB;
constexpr std::uint64_t kOversize = 8;  // a slot may be this fraction larger than needed
constexpr std::uint64_t kShare = 16;  // of free memory for padding, and of all memory that spares leave free
constexpr std::uint64_t kSiteShare = 8;  // of the room for padding, once half of that is taken
constexpr int kMostQueries = 4;          // of fences that have not passed, in one search
constexpr Seconds kFreeMemoryLasts{0.1};
constexpr Seconds kPatience{0.25};
constexpr Seconds kPatienceForMemory{10};

struct Slot {
  enum class Use : std::uint8_t { live, spare, doomed };

  Pages pages;
  int device = 0;
  Use use = Use::live;
  std::uint64_t padding = 0;  // while it is live
  StackId site = StackId::none;
  state::Tick freed = 0;
  Fences users;
};

struct Device {
  std::optional<PageKind> kind;
  std::vector<int> peers;
  std::map<std::uint64_t, std::deque<Slot*>> spares;  // by size, oldest first
  std::uint64_t live = 0;
  std::uint64_t most_live = 0;
  std::uint64_t idle = 0;
  std::uint64_t padding = 0;
  std::map<StackId, std::uint64_t> padding_by_site;
  std::size_t free = 0;
  std::size_t total = 0;
  Clock::time_point measured;

  void measure() {
    if (CT_DRIVER(cuMemGetInfo)(&free, &total) != CUDA_SUCCESS) free = 0;
    measured = Clock::now();
  }

  // Padding cannot be taken back, so it gets only a small share of what the program has left unused.
  // One line's blocks, such as a model's parameters, must leave some of that to the lines that come later.
  bool has_room_for(const Request& request, std::uint64_t slot_bytes) {
    if (slot_bytes > free + idle) return false;
    const std::uint64_t more = slot_bytes - request.bytes;
    if (more == 0) return true;
    if (const auto limit = options().guard.max_padding) return padding + more <= *limit;
    const std::uint64_t room = (free + idle + padding - request.bytes) / kShare;
    return padding + more <= (padding_by_site[request.stack] + more <= room / kSiteShare ? room : room / 2);
  }

  bool hoards(std::uint64_t wanted) const {
    return free < wanted + total / kShare || idle > 2 * most_live + total / kShare;
  }
};

std::vector<int> peers_of(int device) {
  std::vector<int> peers;
  const int count = state::startup() != nullptr ? static_cast<int>(state::startup()->devices.size()) : 0;
  for (int other = 0; other < count; ++other) {
    int can = 0;
    if (other != device && state::has_peer_access(other, device))
      CT_DRIVER(cuDeviceCanAccessPeer)(&can, other, device);
    if (can != 0) peers.push_back(other);
  }
  return peers;
}

struct Slots {
  std::mutex mutex;
  std::map<int, Device> devices;
  std::map<std::uint64_t, Slot> mapped;
  std::deque<Slot*> doomed;
  std::size_t probes = 0;
  std::deque<Pages> quarantine;
  std::uint64_t bytes_in_quarantine = 0;
  Budget budget{kFirstQuarantines, kQuarantinesEachSecond};

  Device& device_at(int ordinal) {
    const auto [found, fresh] = devices.try_emplace(ordinal);
    if (fresh) found->second = {page_kind_of(ordinal), peers_of(ordinal)};
    return found->second;
  }

  Slot* slot_at(std::uint64_t address) {
    const auto above = mapped.upper_bound(address);
    if (above == mapped.begin()) return nullptr;
    Slot& slot = std::prev(above)->second;
    return address < slot.pages.end() ? &slot : nullptr;
  }

  void unlist(Slot& slot) {
    Device& device = devices[slot.device];
    auto& list = slot.use == Slot::Use::spare ? device.spares[slot.pages.bytes] : doomed;
    list.erase(std::ranges::find(list, &slot));
    if (slot.use == Slot::Use::spare && list.empty()) device.spares.erase(slot.pages.bytes);
    device.idle -= slot.pages.bytes;
  }

  // Only once the GPU is done with it.
  bool unmap(Slot& slot) {
    if (slot.use == Slot::Use::live || !all_passed(slot.users)) return false;
    const Pages pages = slot.pages;
    unlist(slot);
    devices[slot.device].free += pages.bytes;
    mapped.erase(pages.first);
    pages.unmap();
    quarantine.push_back(pages);
    bytes_in_quarantine += pages.bytes;
    while (quarantine.size() > kMostInQuarantine || bytes_in_quarantine > kMostBytesInQuarantine) {
      quarantine.front().unreserve();
      bytes_in_quarantine -= quarantine.front().bytes;
      quarantine.pop_front();
    }
    return true;
  }

  std::vector<Slot*> idle_slots() {
    std::vector<Slot*> idle;
    for (auto& [first, slot] : mapped) {
      if (slot.use != Slot::Use::live) idle.push_back(&slot);
    }
    std::ranges::sort(idle, {}, &Slot::freed);
    return idle;
  }

  Slot* find_spare(Device& device, std::uint64_t bytes, const state::Stream* stream) {
    int queries = 0;
    const auto is_no_obstacle = [&](const std::shared_ptr<Fence>& user) {
      if (user->precedes(stream)) return true;
      if (queries == kMostQueries) return false;
      const bool passed = user->state() == Fence::State::passed;
      queries += passed ? 0 : 1;
      return passed;
    };
    const auto last = device.spares.upper_bound(bytes + bytes / kOversize);
    for (auto each = device.spares.lower_bound(bytes); each != last; ++each) {
      const auto& [size, list] = *each;
      for (std::size_t i = 0; i + kRestingBytes / size < list.size(); ++i) {
        if (std::ranges::all_of(list[i]->users, is_no_obstacle)) return list[i];
      }
    }
    return nullptr;
  }

  Slot* make(int ordinal, std::uint64_t bytes) {
    Device& device = devices[ordinal];
    if (device.hoards(bytes)) {
      for (Slot* slot : idle_slots()) {
        if (slot->device == ordinal && device.hoards(bytes)) unmap(*slot);
      }
    }
    const auto pages = Pages::create(*device.kind, bytes);
    if (!pages) return nullptr;
    device.free -= std::min<std::uint64_t>(device.free, bytes);
    for (const int peer : device.peers) pages->open_to(peer);
    return &(mapped[pages->first] = {*pages, ordinal});
  }
};

constinit PerProcess<Slots> all;

// Empty if it would fit but for idle slots that the GPU still uses.
std::optional<std::variant<Pages, Obstacle>> try_take(int ordinal, const Request& request,
                                                      const state::Stream* stream) {
  const std::lock_guard lock(all->mutex);
  Device& device = all->device_at(ordinal);
  if (!device.kind) return Obstacle::unsupported;
  const std::uint64_t bytes = request.bytes;
  if (bytes > UINT64_MAX / 2) return Obstacle::no_room;
  const std::uint64_t needed = round_up(bytes, device.kind->bytes);
  Slot* slot = all->find_spare(device, needed, stream);
  const bool is_large = needed > kBytesOfOneQuarantine;
  if ((slot == nullptr && is_large) || Clock::now() - device.measured > kFreeMemoryLasts) device.measure();
  if (slot != nullptr && !device.has_room_for(request, slot->pages.bytes)) slot = nullptr;
  if (slot != nullptr) {
    all->unlist(*slot);
    std::erase_if(slot->users, [&](const auto& user) { return !user->precedes(stream); });
  } else if (device.has_room_for(request, needed)) {
    slot = all->make(ordinal, needed);
    if (slot == nullptr && device.idle != 0) return std::nullopt;
  }
  if (slot == nullptr) return Obstacle::no_room;
  slot->use = Slot::Use::live;
  slot->padding = slot->pages.bytes - bytes;
  slot->site = request.stack;
  device.padding += slot->padding;
  device.padding_by_site[slot->site] += slot->padding;
  device.live += slot->pages.bytes;
  device.most_live = std::max(device.most_live, device.live);
  return slot->pages;
}

}  // namespace

std::variant<Pages, Obstacle> take(int device, const Request& request, const state::Stream* stream) {
  auto taken = try_take(device, request, stream);
  if (!taken && unmap_all_idle()) taken = try_take(device, request, stream);
  return taken.value_or(Obstacle::no_room);
}

void put_back(const Pages& pages, Fences users, Reuse reuse) {
  const std::lock_guard lock(all->mutex);
  Slot& slot = all->mapped.at(pages.first);
  Device& device = all->devices[slot.device];
  device.padding -= slot.padding;
  device.padding_by_site[slot.site] -= slot.padding;
  device.live -= pages.bytes;
  device.idle += pages.bytes;
  slot.freed = state::next_tick();
  // An earlier block's work may still be running, if this one was freed in another stream than it was made
  // in.
  std::erase_if(slot.users, [&](const auto& earlier) {
    const auto covers = [&](const auto& each) { return each->is_on(earlier->queue().stream.get()); };
    return std::ranges::any_of(users, covers);
  });
  slot.users.insert(slot.users.end(), users.begin(), users.end());
  const std::uint64_t cost = 1 + pages.bytes / kBytesOfOneQuarantine;
  const bool doomed = reuse == Reuse::never || all->budget.spend(static_cast<double>(cost));
  slot.use = doomed ? Slot::Use::doomed : Slot::Use::spare;
  (doomed ? all->doomed : device.spares[pages.bytes]).push_back(&slot);
  if (doomed) all->unmap(slot);
}

void tidy() {
  const std::lock_guard lock(all->mutex);
  auto& doomed = all->doomed;
  while (!doomed.empty() && all->unmap(*doomed.front())) {
  }
  // One stream that stands still must not hold up the slots of the others.
  if (doomed.size() > 1) all->unmap(*doomed[1 + all->probes++ % (doomed.size() - 1)]);
}

bool holds(std::uint64_t address) {
  const std::lock_guard lock(all->mutex);
  return all->slot_at(address) != nullptr;
}

bool is_idle(std::uint64_t address) {
  const std::lock_guard lock(all->mutex);
  const Slot* slot = all->slot_at(address);
  return slot != nullptr && slot->use != Slot::Use::live;
}

void unmap_now(std::uint64_t address) {
  std::unique_lock lock(all->mutex);
  const Slot* before = all->slot_at(address);
  const Fences users = before != nullptr ? before->users : Fences{};
  lock.unlock();
  await(users, kPatience);
  lock.lock();
  if (Slot* slot = all->slot_at(address)) all->unmap(*slot);
}

bool unmap_all_idle() {
  std::unique_lock lock(all->mutex);
  Fences users;
  for (const Slot* slot : all->idle_slots())
    users.insert(users.end(), slot->users.begin(), slot->users.end());
  lock.unlock();
  // The fences that a capture holds up would not come.
  await(users, state::any_capture() ? kPatience : kPatienceForMemory);
  lock.lock();
  bool any = false;
  for (Slot* slot : all->idle_slots()) any |= all->unmap(*slot);
  return any;
}

std::uint64_t idle_bytes(int device) {
  const std::lock_guard lock(all->mutex);
  const auto found = all->devices.find(device);
  return found != all->devices.end() ? found->second.idle : 0;
}

std::uint64_t padding_bytes(int device) {
  const std::lock_guard lock(all->mutex);
  const auto found = all->devices.find(device);
  return found != all->devices.end() ? found->second.padding : 0;
}

void follow_peer_access() {
  const std::lock_guard lock(all->mutex);
  for (auto& [ordinal, device] : all->devices) {
    for (const int peer : peers_of(ordinal)) {
      if (std::ranges::find(device.peers, peer) != device.peers.end()) continue;
      device.peers.push_back(peer);
      for (const auto& [first, slot] : all->mapped) {
        if (slot.device == ordinal) slot.pages.open_to(peer);
      }
    }
  }
}

}  // namespace cudatrace::instrument::guard::slots
