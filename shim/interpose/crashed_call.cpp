#include "interpose/crashed_call.h"

#include "evidence/library_call.h"
#include "interpose/handles.h"
#include "interpose/nesting.h"

namespace cudatrace::interpose {

void read_crashed_call(std::uintptr_t stack_pointer, explain::Crash& crash) {
  if (state::inside_library(reinterpret_cast<const void*>(stack_pointer))) {
    crash.library = evidence::library::decode(state::record_library_call());
    crash.call = crash.library->name;
  }
  Nesting nesting = calls_of_this_thread();
  nesting.forget_below(reinterpret_cast<const void*>(stack_pointer));
  if (!nesting.inside_call()) return;
  crash.call = nesting.entry().base;
  crash.call_destroys = nesting.entry().traits.has(driver::Trait::destroys);
  for (const Nesting::Level& level : {nesting.outermost(), nesting.innermost()}) {
    auto& words = *static_cast<CallWords*>(const_cast<void*>(level.frame));
    if (!crash.handle)
      crash.handle = find_dead_handle({words, kEntries[level.callee.entry], Route::linked, nullptr});
  }
}

}  // namespace cudatrace::interpose
