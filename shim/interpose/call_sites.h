// What a thread knows of the calls that it has made lately, in one cache line for each.
//
// A framework runs so much code between two CUDA calls that ours has left the caches and the branch
// predictor by the next one. So what a call costs is the lines that it touches and the branches that it
// takes.
#pragma once

#include <algorithm>

#include "base/per_thread.h"
#include "interpose/nesting.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {

// The calls through one stub from one stretch of code, which is all code if they have only one target.
struct alignas(64) CallSite {
  static CallSite of(Stub stub, const void* caller, bool idle) {
    const std::uint32_t now = interpose::unloads;
    const Binding target = find_binding(stub, caller);
    const Entry& entry = stub.entry();
    return {target.function,
            target.begin,
            target.end - target.begin,
            entry.base,
            stub.id,
            now,
            Callee{entry.family, static_cast<std::uint16_t>(stub.index())},
            entry.stack_words,
            idle};
  }

  bool serves(Stub wanted, const void* caller) const {
    return stub == wanted.id && reinterpret_cast<std::uintptr_t>(caller) - begin < bytes &&
           unloads == interpose::unloads.load(std::memory_order_relaxed);
  }

  void* target = nullptr;  // null if no library has the function
  std::uintptr_t begin = 0;
  std::uintptr_t bytes = 0;
  const char* name = nullptr;
  std::uint32_t stub = 0;
  std::uint32_t unloads = 0;
  Callee callee;
  std::uint8_t stack_words = 0;
  bool idle = false;  // its hook has nothing to do unless the call fails
};

class CallSites {
 public:
  // The site that was used last of those that share the stub's place.
  const CallSite& likeliest(Stub stub) { return at(stub).front(); }

  // Null if this thread does not remember such a call.
  const CallSite* find(Stub stub, const void* caller) {
    Set& set = at(stub);
    if (set.front().serves(stub, caller)) [[likely]]
      return &set.front();
    return bring_to_front(set, stub, caller);
  }

  void keep(const CallSite& site) {
    Set& set = at({site.stub});
    std::shift_right(set.begin(), set.end(), 1);
    set.front() = site;
  }

 private:
  // Libraries that each have a scope of their own take turns at one stub.
  using Set = std::array<CallSite, 4>;

  Set& at(Stub stub) { return sites_[stub.id % sites_.size()]; }

  [[gnu::noinline]] static const CallSite* bring_to_front(Set& set, Stub stub, const void* caller) {
    auto* found = std::ranges::find_if(set, [&](const CallSite& each) { return each.serves(stub, caller); });
    if (found == set.end()) return nullptr;
    std::swap(*found, set.front());
    return &set.front();
  }

  std::array<Set, 128> sites_;
};

}  // namespace cudatrace::interpose
