#include "state/objects.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <utility>

#include "base/per_process.h"
#include "base/pointer_map.h"
#include "base/poll.h"
#include "state/unknown_work.h"

namespace cudatrace::state {
namespace {

using driver::Fate;
using driver::Object;

// Of each kind, so that short-lived events do not push the rest out.
constexpr std::uint64_t kMostEnded = 4096;
constexpr std::size_t kMostAlive = 64 << 10;
// With these, a table that holds little but endings stays at 8,192 buckets.
constexpr std::size_t kBetweenSweeps = kMostEnded / 4;
constexpr float kMostLoad = 0.75;

struct Slot : ObjectRecord {
  Tick added = 0;
  std::uint64_t ending = 0;  // its place among the table's endings; 0 while it is alive
};

class Table {
 public:
  Table() { slots_.max_load_factor(kMostLoad); }

  void add(const void* handle, const ObjectRecord& record) {
    make_room();
    Slot& slot = slots_[handle];
    let_go(handle, slot);
    // No call ends an export, so they leave in the order in which they came.
    slot = {record, next_tick(), record.fate == Fate::alive ? 0 : ++endings_};
    if (record.holder != nullptr) held_.emplace(record.holder, handle);
  }

  void end(const void* handle, Fate fate, Tick began, StackId stack) {
    make_room();
    end(handle, slots_[handle], fate, began, stack);
  }

  void end_held_by(const void* holder, Tick began, StackId stack) {
    for (auto each = held_.lower_bound({holder, nullptr}); each != held_.end() && each->first == holder;) {
      const void* handle = (each++)->second;
      end(handle, slots_.at(handle), Fate::unloaded, began, stack);
    }
  }

  // Contexts seldom end, so this pass costs less than an index that every event would have to enter.
  void end_all_in(const void* context, Fate fate, Tick began, StackId stack) {
    for (auto each = slots_.begin(); each != slots_.end(); ++each) {
      if (each->second.context == context) end(each->first, each.value(), fate, began, stack);
    }
  }

  void set_dead_kernel(const void* handle, const void* kernel) {
    if (auto found = slots_.find(handle); found != slots_.end()) found.value().dead_kernel = kernel;
  }

  ObjectRecord find(const void* handle) const {
    if (const auto found = slots_.find(handle); found != slots_.end()) return found->second;
    return {.fate = forgot_any_ || unknown_calls_possible() ? Fate::unknown : Fate::unseen};
  }

 private:
  // The first ending stands: the driver may accept a second.
  void end(const void* handle, Slot& slot, Fate fate, Tick began, StackId stack) {
    if (slot.ending != 0 || slot.added > began) return;
    slot.fate = fate;
    slot.ended = stack;
    slot.ending = ++endings_;
    let_go(handle, slot);
  }

  void let_go(const void* handle, const Slot& slot) {
    if (slot.holder != nullptr) held_.erase({slot.holder, handle});
  }

  void make_room() {
    if (++changes_ < std::max(kBetweenSweeps, slots_.size() / 16)) return;
    changes_ = 0;
    const bool crowded = slots_.size() >= kMostAlive + 2 * kMostEnded;
    for (auto each = slots_.begin(); each != slots_.end();) {
      const std::uint64_t ending = each->second.ending;
      const bool forgotten = ending == 0 ? crowded : endings_ - ending >= kMostEnded;
      forgot_any_ |= forgotten;
      if (forgotten) let_go(each->first, each->second);
      each = forgotten ? slots_.erase(each) : std::next(each);
    }
  }

  PointerMap<const void*, Slot> slots_;
  std::set<std::pair<const void*, const void*>>
      held_;  // holder and handle, of the live ones that have a holder
  std::uint64_t endings_ = 0;
  std::size_t changes_ = 0;  // since the last sweep
  bool forgot_any_ = false;
};

struct Objects {
  std::mutex mutex;
  std::array<Table, static_cast<std::size_t>(Object::ipc) + 1> tables;

  Table& of(Object kind) { return tables.at(static_cast<std::size_t>(kind)); }
};

constinit PerProcess<Objects> objects;

}  // namespace

void add_object(Object kind, const void* handle, const ObjectRecord& record) {
  const std::lock_guard lock(objects->mutex);
  objects->of(kind).add(handle, record);
}

void end_object(Object kind, const void* handle, Tick began, StackId stack) {
  const std::lock_guard lock(objects->mutex);
  objects->of(kind).end(handle, Fate::destroyed, began, stack);
  if (kind != Object::module && kind != Object::library) return;
  for (const Object held : {Object::module, Object::kernel})
    objects->of(held).end_held_by(handle, began, stack);
}

void end_objects_of(const void* context, Fate fate, Tick began, StackId stack) {
  const std::lock_guard lock(objects->mutex);
  objects->of(Object::context)
      .end(context, fate == Fate::context_destroyed ? Fate::destroyed : fate, began, stack);
  for (Table& table : objects->tables) table.end_all_in(context, fate, began, stack);
}

void set_dead_kernel(CUgraph graph, CUfunction kernel) {
  const std::lock_guard lock(objects->mutex);
  objects->of(Object::graph).set_dead_kernel(graph, kernel);
}

ObjectRecord find_object(Object kind, const void* handle) {
  std::unique_lock lock(objects->mutex, std::try_to_lock);
  if (!lock && !poll_until(Seconds(0.1), [&] { return lock.try_lock(); })) return {.fate = Fate::unknown};
  return objects->of(kind).find(handle);
}

}  // namespace cudatrace::state
