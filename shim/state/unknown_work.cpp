#include "state/unknown_work.h"

namespace cudatrace::state {
namespace {

constinit std::atomic<Tick> unknown_work = 0;
constinit std::atomic<bool> unseen_calls = false;
constinit std::atomic<void (*)()> library_check = nullptr;

}  // namespace

constinit std::atomic<bool> ct_unknown_called = false;
constinit std::atomic<bool> ct_unknown_ever_called = false;

void note_unknown_work() { unknown_work = next_tick(); }

void note_unseen_calls() {
  unseen_calls = true;
  ct_unknown_ever_called = true;
}

void set_library_check(void (*check)()) { library_check = check; }

void all_work_awaited() {
  if (ct_unknown_called.exchange(false)) note_unknown_work();
}

void all_work_finished(Tick awaited) {
  if (Tick seen = unknown_work; seen != 0 && seen < awaited) unknown_work.compare_exchange_strong(seen, 0);
}

bool unknown_work_possible() {
  // The watchdog can find a fault before the program makes another call that we see.
  if (const auto check = library_check.load()) check();
  return unknown_work != 0 || ct_unknown_called || unseen_calls;
}

}  // namespace cudatrace::state
