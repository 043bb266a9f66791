// One intercepted call, and the hooks that give some calls more than the common treatment.
#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "evidence/refusal.h"
#include "interpose/abi.h"
#include "interpose/api.h"
#include "state/thread.h"

namespace cudatrace::interpose {

struct Hook;

// It has no destructor, so that a cancelled thread unwinds through our frame without running our code.
struct Call {
  CallWords& arguments;
  const Entry& entry;
  Route route;
  const void* caller;
  void* target = nullptr;
  const Hook* hook = nullptr;
  std::uint64_t result = 0;
  bool outermost = false;  // not the driver call inside a runtime call
  bool diagnosed = false;
  StackId stack = StackId::none;  // if the hook asks for it
  flight::Ticket ticket = flight::Ticket::none;
  std::uint64_t start_ns = 0;

  // What a hook's `before` leaves for its `after`.
  state::Tick began = 0;
  state::Stream* stream = nullptr;
  bool captured = false;
  void* kept = nullptr;
  std::uint64_t launch = 0;

  int code() const { return static_cast<int>(result); }
  bool ok() const { return code() == 0; }

  // The argument at this place in CallWords. Up to the first struct or float, that is its position.
  template <typename T>
  T get(std::size_t word) const {
    T value;
    std::memcpy(&value, &arguments.words[word], sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
  void set(std::size_t word, const void* value) const {
    arguments.words[word] = reinterpret_cast<std::uintptr_t>(value);
  }

  std::uint64_t value_of(const Parameter& parameter) const;
  // The first parameter that has one of these names in the headers.
  std::optional<std::uint64_t> named(std::initializer_list<std::string_view> names) const;

  // With stream 0 spelt as the default stream that this variant means by it.
  CUstream resolve(CUstream handle) const {
    if (handle != nullptr) return handle;
    return entry.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  CUstream stream_handle() const {
    return resolve(entry.stream_word < 0 ? nullptr : get<CUstream>(entry.stream_word));
  }
};

struct Hook {
  enum Traits : std::uint8_t {
    kNone = 0,
    kStack = 1,      // Call::stack is taken before the call, where the watchdog can see it
    kPlumbing = 2,   // not the program's own doing: neither counted, traced nor judged
    kFollowing = 4,  // serves only attribution: `before` and kStack do not apply when that is off
  };

  std::string_view name;  // a base name, or its beginning and a star
  void (*before)(Call&) = nullptr;
  void (*after)(Call&) = nullptr;  // whatever the result
  void (*describe)(const Call&, evidence::Refusal&) = nullptr;
  std::uint8_t traits = kNone;
  state::Waiting waiting = state::Waiting::driver;
};

// Each is one file. The first row that matches a name is its hook.
std::span<const Hook> lookup_hooks();
std::span<const Hook> context_hooks();
std::span<const Hook> module_hooks();
std::span<const Hook> memory_hooks();
std::span<const Hook> launch_hooks();
std::span<const Hook> stream_hooks();
std::span<const Hook> graph_hooks();

// The call of a shared cudart that this thread is inside, and the code that made it.
struct RuntimeCall {
  const Entry* entry = nullptr;
  const void* caller = nullptr;
};
RuntimeCall enclosing_runtime_call();
// The code that made a call or, for a driver call inside a runtime call, that made the runtime call.
const void* origin_of(const Call& call);
// The name of the call as the program made it.
const char* name_of(const Call& call);

}  // namespace cudatrace::interpose
