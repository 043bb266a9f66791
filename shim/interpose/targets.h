// Where each intercepted call goes on to: where it would have gone without cudatrace.
#pragma once

#include "base/per_thread.h"
#include "interpose/abi.h"
#include "interpose/api.h"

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

// Where a thread's recent calls went, by the address that they return to.
struct CallSites {
  struct Site {
    const void* caller = nullptr;
    std::uint32_t stub = 0;
    std::uint32_t unloads = 0;
    void* target = nullptr;
  };

  Site& at(const void* caller) {
    return sites[reinterpret_cast<std::uintptr_t>(caller) * 0x9E3779B97F4A7C15 >> 56];
  }

  std::array<Site, 256> sites;
};

// Null if finding it would take a search.
inline void* known_target(Stub stub, const void* caller) {
  if (stub.route() >= Route::looked_up) {
    return ct_looked_up_targets[stub.route() != Route::looked_up ? 1 : 0][stub.index()].load(
        std::memory_order_acquire);
  }
  CallSites* sites = PerThread<CallSites>::peek();
  if (sites == nullptr) return nullptr;
  const CallSites::Site& site = sites->at(caller);
  const bool same = site.caller == caller && site.stub == stub.id &&
                    site.unloads == unloads.load(std::memory_order_relaxed);
  return same ? site.target : nullptr;
}

// Null if no library has the function.
void* find_target(Stub stub, const void* caller) noexcept;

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
