// Hooks give a group of calls more than the common treatment. They read its arguments through a typed view.
#pragma once

#include <driver_types.h>

#include "evidence/refusal.h"
#include "interpose/call.h"

namespace cudatrace::interpose {

// The base of the views that are generated from scripts/call_views.py. A field that a call lacks is zero.
struct View {
  const Call& call;

 protected:
  CallWords& words() const { return call.arguments; }
  bool has(std::size_t slot) const { return call.entry.places[slot] >= 0; }
  const Parameter& parameter(std::size_t slot) const {
    return call.entry.parameters()[call.entry.places[slot]];
  }
  std::size_t word_at(std::size_t slot) const { return parameter(slot).word; }
  template <typename T>
  T value_at(std::size_t slot) const {
    const std::uint64_t value = has(slot) ? call.value_of(parameter(slot)) : 0;
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(value);
    } else {
      return static_cast<T>(value);
    }
  }
};

#include "views.inc"

// Its functions run shielded, and may call the driver.
struct Hook {
  enum Flags : std::uint8_t {
    kNone = 0,
    kStack = 1,      // Call::stack is taken before the call, where the watchdog can see it
    kPlumbing = 2,   // not the program's own doing: neither counted, traced nor judged
    kFollowing = 4,  // serves only attribution: `before` and kStack do not apply when that is off
    kHot = 8,        // its code lies beside the rest that runs on every launch
  };

  Group group = Group::none;
  void (*before)(Call&) = nullptr;
  void (*after)(Call&) = nullptr;  // whatever the result
  void (*describe)(const Call&, evidence::Refusal&) = nullptr;
  std::uint8_t flags = kNone;
  state::Waiting waiting = state::Waiting::driver;
};

// A hook's function takes the view after the call, unless it has no use for it.
template <typename Calls, auto kFunction>
[[gnu::always_inline]] inline void run(auto& call, auto&... more) {
  if constexpr (requires { kFunction(call, more...); }) {
    kFunction(call, more...);
  } else {
    kFunction(call, Calls{View{call}}, more...);
  }
}

template <typename Calls, auto kFunction>
[[gnu::hot]] void run_hot(Call& call) {
  run<Calls, kFunction>(call);
}

template <typename Calls, auto kFunction>
constexpr auto step(std::uint8_t flags) -> void (*)(Call&) {
  if constexpr (std::is_null_pointer_v<decltype(kFunction)>) {
    return nullptr;
  } else {
    return (flags & Hook::kHot) != 0 ? run_hot<Calls, kFunction>
                                     : +[](Call& call) { run<Calls, kFunction>(call); };
  }
}

// A function that wants another group's view does not compile.
template <typename Calls, auto kBefore, auto kAfter = nullptr, auto kDescribe = nullptr>
constexpr Hook hook(std::uint8_t flags = Hook::kNone, state::Waiting waiting = state::Waiting::driver) {
  Hook made{Calls::kGroup, step<Calls, kBefore>(flags), step<Calls, kAfter>(flags), nullptr, flags, waiting};
  if constexpr (!std::is_null_pointer_v<decltype(kDescribe)>)
    made.describe = [](const Call& call, evidence::Refusal& refusal) {
      run<Calls, kDescribe>(call, refusal);
    };
  return made;
}

// Each is one file.
std::span<const Hook> lookup_hooks();
std::span<const Hook> context_hooks();
std::span<const Hook> module_hooks();
std::span<const Hook> memory_hooks();
std::span<const Hook> resource_hooks();
std::span<const Hook> launch_hooks();
std::span<const Hook> stream_hooks();
std::span<const Hook> graph_hooks();
std::span<const Hook> handle_hooks();

// Gives an entry point another hook than its group's. Call it before the first call.
void set_hook(const Entry& entry, const Hook& hook);

}  // namespace cudatrace::interpose
