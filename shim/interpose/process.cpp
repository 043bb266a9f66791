// The library's part in the life of the process: load, fork and exit.
#include <cstdlib>

#include <pthread.h>

#include "base/per_process.h"
#include "diagnose/diagnose.h"
#include "instrument/crash_handler.h"
#include "interpose/dispatch.h"
#include "interpose/library_imports.h"
#include "interpose/static_runtime.h"
#include "report/files.h"
#include "report/involved.h"
#include "state/captures.h"

namespace cudatrace::interpose {
namespace {

void in_child() {
  abandon_process_state();
  state::open_captures = 0;
  instrument::stop_watching_for_crashes();
  note_fork();
}

void at_very_end(int status, void* /*unused*/) {
  if (!report::involved) return;
  instrument::give_way_to_crash();
  shielded([&] {
    diagnose::conclude(status & 0xff);
    report::end(state::total_calls(), state::total_launches(), status & 0xff);
  });
}

// This runs before the loader registers the libraries' destructors, so at_very_end runs after them.
[[gnu::constructor]] void at_load() {
  const Guard guard;
  report::at_load();
  wrap_library_imports();
  pthread_atfork(nullptr, nullptr, in_child);
  on_exit(at_very_end, nullptr);
  follow_static_runtimes();
}

}  // namespace
}  // namespace cudatrace::interpose
