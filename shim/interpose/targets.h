// Where each intercepted call goes on to: where it would have gone without cudatrace.
#pragma once

#include "interpose/abi.h"
#include "interpose/api.h"

namespace cudatrace::interpose {

constinit inline std::array<std::array<std::atomic<void*>, kEntryCount>, 2> looked_up_targets{};

// Null if no library has the function.
void* find_linked_target(const Entry& entry, Route route, const void* caller) noexcept;

inline void* find_target(const Entry& entry, Route route, const void* caller) {
  if (route < Route::looked_up) return find_linked_target(entry, route, caller);
  return looked_up_targets[route != Route::looked_up ? 1 : 0][entry.index()].load(std::memory_order_acquire);
}

// A stub that leads to `function`, if that is the driver's or a shared cudart's; else `function` itself.
void* wrap(const Entry& entry, void* function);
// The same for what cuGetProcAddress found under this base name.
void* wrap_driver_function(std::string_view base, void* function);

// For a function of the driver that we do not know. If it may queue work, its calls are noted.
void* wrap_unknown(std::string_view name, void* function);

// A symbol of the library at `address`, or of what that library needs.
void* symbol_beside(const void* address, const char* name);
// Keeps the driver loaded from now on.
void pin_driver();
// Call after a library may have been unloaded.
void forget_unloaded_targets();

}  // namespace cudatrace::interpose
