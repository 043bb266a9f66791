// The streams, events, code, graphs and contexts that the program has made, and those that ended last.
#pragma once

#include <cuda.h>

#include "driver/objects.h"
#include "state/work.h"

namespace cudatrace::state {

struct ObjectRecord {
  const void* context = nullptr;  // that it ends with; null for a library and a library's kernel
  const void* holder = nullptr;   // the module or library that it ends with
  StackId made = StackId::none;
  StackId ended = StackId::none;
  int device = 0;  // of a context
  driver::Fate fate = driver::Fate::alive;
  std::optional<std::uint8_t> flags;  // of an event that this process created
  const void* dead_kernel = nullptr;  // that a graph held when it was last handed to the driver
};

// Replaces what is known of the handle, since the driver reuses them.
void add_object(driver::Object kind, const void* handle, const ObjectRecord& record);
// Ends it with all that it holds. `began` is from before the real call: by now another thread may have been
// given the same handle.
void end_object(driver::Object kind, const void* handle, Tick began, StackId stack);
// Ends a context with all that belongs to it.
void end_objects_of(const void* context, driver::Fate fate, Tick began, StackId stack);

void set_dead_kernel(CUgraph graph, CUfunction kernel);

// Neither of these allocates or waits for long, so they serve a thread that has crashed.
ObjectRecord find_object(driver::Object kind, const void* handle);
// Ask before handing the driver a handle that no call has just accepted: it may crash on a dead one.
inline bool has_ended(driver::Object kind, const void* handle) {
  return driver::has_ended(find_object(kind, handle).fate);
}

}  // namespace cudatrace::state
