// Where each intercepted call goes on to: where it would have gone without cudatrace.
#pragma once

#include "interpose/api.h"
#include "processor/calls.h"

namespace cudatrace::interpose {

// Counts the times that a library may have been unloaded.
constinit inline std::atomic<std::uint32_t> unloads = 0;

// What a stub says of itself.
struct Stub {
  std::uint32_t id;

  std::size_t index() const { return id & 0xFFFF; }
  const Entry& entry() const { return kEntries[index()]; }
  Route route() const { return static_cast<Route>(id >> 16); }
};

struct Binding {
  void* function = nullptr;  // null if no library has it
  // All callers in this range of addresses reach the same function, until `unloads` changes.
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

Binding find_binding(Stub stub, const void* caller) noexcept;

// A stub that leads to `function`, or `function` itself if the entry's stubs are all taken.
void* stub_for(const Entry& entry, void* function);
// The same if `function` is in a library of the entry's family; else `function` itself.
void* wrap(const Entry& entry, void* function);
// The same for what cuGetProcAddress found under this base name.
void* wrap_driver_function(std::string_view base, void* function);

// Whether a stub's place was free for `function`, or leads to it already.
inline bool claim(std::atomic<void*>& place, void* function) {
  void* held = nullptr;
  return place.compare_exchange_strong(held, function) || held == function;
}

bool is_library_of(Family family, std::string_view path);
inline bool is_driver(std::string_view path) { return is_library_of(Family::driver, path); }

// A symbol of the library at `address`, or of what that library needs.
void* symbol_beside(const void* address, const char* name);
// Keeps the driver loaded from now on.
void pin_driver();
// Call after a library may have been unloaded.
void forget_unloaded_targets();

}  // namespace cudatrace::interpose
