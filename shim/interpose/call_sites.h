// What a thread knows of the calls that it has made lately, in one cache line for each.
//
// A framework runs so much code between two CUDA calls that ours has left the caches by the next one.
// So what a call costs is the number of lines and pages that it touches, not its instructions.
#pragma once

#include <algorithm>

#include "base/per_thread.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {

// The calls through one stub from one stretch of code.
struct alignas(32) CallSite {
  // Small enough that two libraries which both call CUDA often seldom share one.
  static constexpr std::uintptr_t kStretchBytes = 2 << 20;

  static CallSite of(Stub stub, const void* caller, bool idle) {
    const std::uint32_t now = interpose::unloads;
    const Binding target = find_binding(stub, caller);
    const std::uintptr_t stretch = reinterpret_cast<std::uintptr_t>(caller) / kStretchBytes * kStretchBytes;
    const std::uintptr_t begin = std::max(target.begin, stretch);
    const auto bytes = static_cast<std::uint32_t>(std::min(target.end, stretch + kStretchBytes) - begin);
    return {target.function, begin, bytes, stub.id, now, stub.entry().family, stub.entry().stack_words, idle};
  }

  void* target = nullptr;  // null if no library has the function
  std::uintptr_t begin = 0;
  std::uint32_t bytes = 0;
  std::uint32_t stub = 0;
  std::uint32_t unloads = 0;
  Family family = Family::driver;
  std::uint8_t stack_words = 0;
  bool idle = false;  // its hook has nothing to do unless the call fails
};

class CallSites {
 public:
  // Null if this thread does not remember such a call.
  static const CallSite* find(Stub stub, const void* caller) {
    CallSites* all = PerThread<CallSites>::peek();
    if (all == nullptr) return nullptr;
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    const std::uint32_t now = unloads.load(std::memory_order_relaxed);
    for (const CallSite& site : all->at(stub, address)) {
      if (site.stub == stub.id && address - site.begin < site.bytes && site.unloads == now) return &site;
    }
    return nullptr;
  }

  static void keep(const CallSite& site) {
    Pair& pair = PerThread<CallSites>::get().at({site.stub}, site.begin);
    pair = {site, pair.front()};
  }

 private:
  // Two that share a place would otherwise drive each other out on every step.
  using Pair = std::array<CallSite, 2>;

  Pair& at(Stub stub, std::uintptr_t caller) {
    return sites_[(caller / CallSite::kStretchBytes + (std::uintptr_t{stub.id} << 32)) * 0x9E3779B97F4A7C15 >>
                  57];
  }

  alignas(sizeof(Pair)) std::array<Pair, 128> sites_;
};

}  // namespace cudatrace::interpose
