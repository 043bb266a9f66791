// The _ptsz and _ptds variants of entry points, in which stream 0 is the calling thread's own stream.
#pragma once

#include <cstdint>
#include <utility>

namespace sim {

// True while this thread is inside such a variant. The driver and each runtime have their own copy.
inline thread_local bool in_per_thread_variant = false;

using Word = std::uintptr_t;

template <typename... Words>
int call_per_thread(void* function, Words... words) {
  const bool outer = std::exchange(in_per_thread_variant, true);
  const int result = reinterpret_cast<int (*)(Words...)>(function)(words...);
  in_per_thread_variant = outer;
  return result;
}

}  // namespace sim

// Exports `function` again as `symbol`. Every argument of these calls travels in integer registers or
// on the stack, so passing on twelve words forwards any of them without spelling out its signature.
#define SIM_PER_THREAD_VARIANT(function, symbol)                                                           \
  extern "C" int sim_##symbol(sim::Word, sim::Word, sim::Word, sim::Word, sim::Word, sim::Word, sim::Word, \
                              sim::Word, sim::Word, sim::Word, sim::Word, sim::Word) __asm__(#symbol);     \
  int sim_##symbol(sim::Word a, sim::Word b, sim::Word c, sim::Word d, sim::Word e, sim::Word f,           \
                   sim::Word g, sim::Word h, sim::Word i, sim::Word j, sim::Word k, sim::Word l) {         \
    return sim::call_per_thread(reinterpret_cast<void*>(&(function)), a, b, c, d, e, f, g, h, i, j, k, l); \
  }
