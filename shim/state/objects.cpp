#include "state/objects.h"

#include <array>
#include <mutex>

#include "base/per_process.h"
#include "base/pointer_map.h"
#include "base/poll.h"
#include "state/startup.h"
#include "state/unknown_work.h"

namespace cudatrace::state {
namespace {

using driver::Fate;
using driver::Object;

// Of each kind, so that short-lived events do not push the rest out.
constexpr std::uint64_t kMostEnded = 4096;
constexpr std::size_t kMostAlive = 64 << 10;

struct Slot : ObjectRecord {
  Tick added = 0;
  std::uint64_t ending = 0;  // its place among the table's endings; 0 while it is alive
};

class Table {
 public:
  void add(const void* handle, const ObjectRecord& record) {
    make_room();
    // No call ends an export, so they leave in the order in which they came.
    slots_[handle] = {record, next_tick(), record.fate == Fate::alive ? 0 : ++endings_};
  }

  void end(const void* handle, Fate fate, Tick began, StackId stack) {
    make_room();
    end(slots_[handle], fate, began, stack);
  }

  void end_all(const void* ObjectRecord::*link, const void* owner, Fate fate, Tick began, StackId stack) {
    for (auto each = slots_.begin(); each != slots_.end(); ++each) {
      if (each->second.*link == owner) end(each.value(), fate, began, stack);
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
  void end(Slot& slot, Fate fate, Tick began, StackId stack) {
    if (slot.ending != 0 || slot.added > began) return;
    slot.fate = fate;
    slot.ended = stack;
    slot.ending = ++endings_;
  }

  void make_room() {
    if (slots_.size() < sweep_at_) return;
    const bool crowded = slots_.size() >= kMostAlive + 2 * kMostEnded;
    for (auto each = slots_.begin(); each != slots_.end();) {
      const std::uint64_t ending = each->second.ending;
      const bool forgotten = ending == 0 ? crowded : endings_ - ending >= kMostEnded;
      forgot_any_ |= forgotten;
      each = forgotten ? slots_.erase(each) : std::next(each);
    }
    sweep_at_ = slots_.size() + kMostEnded;
  }

  PointerMap<const void*, Slot> slots_;
  std::uint64_t endings_ = 0;
  std::size_t sweep_at_ = kMostEnded;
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
  // At exit cudart unloads thousands of modules, and each would cost a pass over all kernels.
  if ((kind != Object::module && kind != Object::library) || exiting) return;
  for (const Object held : {Object::module, Object::kernel})
    objects->of(held).end_all(&ObjectRecord::holder, handle, Fate::unloaded, began, stack);
}

void end_objects_of(const void* context, Fate fate, Tick began, StackId stack) {
  const std::lock_guard lock(objects->mutex);
  objects->of(Object::context)
      .end(context, fate == Fate::context_destroyed ? Fate::destroyed : fate, began, stack);
  for (Table& table : objects->tables) table.end_all(&ObjectRecord::context, context, fate, began, stack);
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
