#include "diagnose/pending.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <set>
#include <utility>

#include "base/per_process.h"
#include "base/poll.h"
#include "diagnose/diagnose.h"
#include "diagnose/shield.h"
#include "diagnose/timings.h"
#include "explain/call_names.h"
#include "report/involved.h"
#include "report/report.h"
#include "state/startup.h"
#include "state/thread.h"

namespace cudatrace::diagnose {
namespace {

using driver::Trait;
using Hold = Case::Hold;

constexpr std::size_t kMostEntries = 1024;
// A program that gives up makes a few more calls, to name the error and to clean up.
constexpr std::uint64_t kLastCalls = 8;
constexpr std::uint64_t kLastWork = 16;
constexpr Seconds kLastMoments{1.5};
constexpr std::string_view kRaised = "a framework raised it as an exception, and the program went on";
constexpr std::string_view kDidWithout = "the program did without it";
// How long a program has to show, by using the handle that it did not get, that a lookup was no probe.
constexpr double kSecondsForProbe = 5;

struct Entry : Case {
  int thread = state::Thread::current().id;
  std::uint64_t calls = state::Thread::current().calls;
  std::uint64_t thread_progress = state::Thread::current().progress();
  std::uint64_t progress = 0;  // of the whole process
  Clock::time_point time = Clock::now();

  bool open = true;      // it is not yet known what the program made of the last such failure
  bool ignored = false;  // once, it went on without handling it
  std::string how;       // it was handled
  bool logged = false;   // and the log says so

  bool raised() const { return attempt.raised && attempt.checked; }
  bool awaits(const state::Thread& of) const { return open && thread == of.id && hold != Hold::for_end; }
};

struct Pending {
  std::mutex mutex;
  std::list<Entry> entries;
  std::set<StackId> timed;  // calls that have got a time, and so may skip a later one
};

constinit PerProcess<Pending> pending;

// Changes the list under its lock, and publishes what that calls for afterwards.
class Change {
 public:
  template <typename Body>
  static void make(Body body, const Ending& ending = {}) {
    Change change;
    {
      const std::lock_guard lock(pending->mutex);
      body(change, pending->entries);
      pending->entries.remove_if([](const Entry& each) { return !each.tell; });
    }
    for (const auto& [number, how] : change.handled_) report::mark_handled(number, how);
    for (Entry& each : change.shown_) publish(std::move(each), ending);
  }

  static void drop(Entry& entry) { entry.tell = nullptr; }

  void show(Entry& entry) {
    shown_.push_back(entry);
    drop(entry);
  }

  // What was held back needs no more thought, unless the program got less than it wanted.
  void handle(Entry& entry, std::string_view how, bool in_full) {
    entry.open = false;
    entry.how = how;
    if (entry.hold != Hold::none) {
      if (in_full || !entry.attempt.traits.has(Trait::allocates)) drop(entry);
    } else if (!entry.ignored && !std::exchange(entry.logged, true)) {
      handled_.emplace_back(entry.number, how);
    }
  }

  // The program has gone on with CUDA, without a retry.
  void went_on(Entry& entry) {
    if (entry.raised()) return handle(entry, kRaised, false);
    if (entry.hold != Hold::none) return;
    if (entry.attempt.may_be_probe) return handle(entry, kDidWithout, true);
    entry.open = false;
    entry.ignored = true;
  }

  // One failure that recurs is one entry, whatever its thread.
  static void insert(std::list<Entry>& entries, Entry entry) {
    if (entry.hold == Hold::none) {
      const auto same = std::ranges::find_if(
          entries, [&](const Entry& each) { return each.hold == Hold::none && each.number == entry.number; });
      if (same != entries.end()) {
        entry.ignored = same->ignored;
        entry.logged = same->logged;
        drop(*same);
      }
    }
    if (entries.size() >= kMostEntries) {
      const auto spare = std::ranges::find(entries, false, &Entry::logged);
      drop(spare != entries.end() ? *spare : entries.front());
    }
    entries.push_back(std::move(entry));
  }

 private:
  static void publish(Entry entry, Ending ending) {
    ending.progress_since = state::total_progress() - entry.progress;
    std::optional<Finding> finding = entry.tell(ending);
    if (!finding) return;
    finding->supersedes.push_back(entry.number);
    entry.number = report::publish(*finding);
    if (entry.hold != Hold::for_retry) return;
    if (!entry.open) return report::mark_handled(entry.number, entry.how);
    entry.hold = Hold::none;
    entry.tell = [told = *finding](const Ending&) { return told; };
    make([&](Change&, auto& entries) { insert(entries, std::move(entry)); });
  }

  std::vector<std::pair<FindingNumber, std::string>> handled_;
  std::vector<Entry> shown_;
};

// What a new case means for an earlier one that is held in the same way.
void make_way(Change& change, Entry& earlier, const Entry& added) {
  if (earlier.hold != added.hold || added.hold == Hold::none) return;
  if (added.hold == Hold::for_end ? earlier.key != added.key : earlier.thread != added.thread) return;
  if (earlier.attempt.may_be_probe && earlier.attempt.stack != added.attempt.stack) return;
  // An allocator that asks for less comes by the same line, and a loader may try its next image anywhere.
  const bool is_new_trouble =
      added.hold == Hold::for_retry && earlier.open && earlier.attempt.stack != added.attempt.stack &&
      !(earlier.attempt.traits.has(Trait::loads_code) && added.attempt.traits.has(Trait::loads_code));
  is_new_trouble ? change.show(earlier) : Change::drop(earlier);
}

bool may_retry(const Entry& entry, std::string_view name, driver::Traits traits) {
  constexpr driver::Traits kFamilies = driver::traits(Trait::allocates, Trait::launches, Trait::loads_code);
  return entry.attempt.call == name || (entry.attempt.traits.bits & traits.bits & kFamilies.bits) != 0;
}

void judge_success(Change& change, Entry& entry, std::string_view name,
                   const std::optional<explain::Attempt>& next) {
  const state::Thread& thread = state::Thread::current();
  const std::uint64_t progress = thread.progress() - entry.thread_progress;
  if (entry.hold == Hold::briefly) {
    if (entry.attempt.call == name || progress != 0 || thread.calls - entry.calls > kLastCalls)
      Change::drop(entry);
    return;
  }
  // The retry itself may count.
  const bool in_time = progress <= 1 || entry.hold == Hold::for_retry || (next && next->of_library);
  const std::string retry = next && in_time ? explain::describe_retry(entry.attempt, *next) : "";
  if (!retry.empty()) return change.handle(entry, retry, next->bytes == entry.attempt.bytes);
  if (progress != 0) change.went_on(entry);
}

// Turns a handled error into the note that supersedes it.
void retract(Entry& entry) {
  entry.tell = [tell = std::move(entry.tell), how = entry.how](const Ending& ending) {
    std::optional<Finding> note = tell(ending);
    if (!note) return note;
    note->severity = Severity::note;
    note->summary += "; but " + how;
    note->fix = "Nothing needs fixing if the program is meant to try that.";
    note->supersedes.clear();
    return note;
  };
}

// Whether the end calls for a word about this entry.
bool is_due(Entry& entry, int status, std::uint64_t progress) {
  switch (entry.hold) {
    case Hold::none:
      // A program that ends well has caught the exception, even if it had no more use for CUDA.
      if (entry.open && status == 0 && entry.raised() && entry.attempt.traits.has(Trait::allocates)) {
        entry.open = false;
        entry.how = kRaised;
      }
      if (entry.open && status == 0 && entry.attempt.may_be_probe) {
        entry.open = false;
        entry.how = kDidWithout;
      }
      // Where the log calls it handled and it has recurred since, it must stand anew.
      if (entry.open || entry.ignored) return entry.logged;
      if (status == 0) retract(entry);
      return status == 0;
    case Hold::for_retry:
      return status != 0 && progress - entry.progress <= kLastWork;
    case Hold::briefly:
      // An interpreter takes long to shut down, but its exception shows what it failed on.
      return status != 0 && entry.thread == state::Thread::current().id &&
             (Clock::now() - entry.time < kLastMoments || stack::uncaught_exception() != nullptr);
    default:
      return true;
  }
}

}  // namespace

void add_case(Case added) {
  report::involved = true;
  Entry entry{std::move(added)};
  // A polling thread gets here on every turn, and is spared the process-wide count.
  if (entry.hold != Hold::briefly) entry.progress = state::total_progress();
  following = following || entry.hold != Hold::for_end;
  Change::make([&](Change& change, auto& entries) {
    for (Entry& earlier : entries) make_way(change, earlier, entry);
    Change::insert(entries, std::move(entry));
  });
}

std::optional<FindingNumber> take_first_try(const explain::Attempt& attempt) {
  std::optional<FindingNumber> note;
  Change::make([&](Change&, auto& entries) {
    for (Entry& each : entries) {
      if (each.hold != Hold::for_retry || !each.awaits(state::Thread::current()) ||
          each.attempt.bytes != attempt.bytes)
        continue;
      note = each.number;
      Change::drop(each);
    }
  });
  return note;
}

bool show_held_load() {
  bool found = false;
  Change::make([&](Change& change, auto& entries) {
    for (Entry& each : entries) {
      if (each.hold != Hold::for_retry || !each.awaits(state::Thread::current()) ||
          !(each.attempt.traits.has(Trait::loads_code) ||
            explain::is_one_of(each.attempt.call, explain::kLookups)))
        continue;
      found = true;
      each.attempt.may_be_probe = false;
      change.show(each);
    }
  });
  return found;
}

std::optional<std::uint64_t> progress_after(FindingNumber error) {
  const std::uint64_t progress = state::total_progress();
  std::optional<std::uint64_t> since;
  Change::make([&](Change&, auto& entries) {
    for (const Entry& each : entries) {
      if (each.number == error && !each.open) since = progress - each.progress;
    }
  });
  return since;
}

void note_checked() {
  Change::make([](Change&, auto& entries) {
    const auto last = std::find_if(entries.rbegin(), entries.rend(),
                                   [](const Entry& each) { return each.awaits(state::Thread::current()); });
    if (last != entries.rend()) last->attempt.checked = true;
  });
}

void time_obtained(StackId stack) {
  const std::lock_guard lock(pending->mutex);
  pending->timed.insert(stack);
}

bool has_obtained_time(StackId stack) {
  const std::lock_guard lock(pending->mutex);
  return pending->timed.contains(stack);
}

void call_succeeded(std::string_view name, driver::Traits traits,
                    const std::function<explain::Attempt()>& describe) {
  if (state::exiting) return;
  const state::Thread& thread = state::Thread::current();
  bool wanted = false;
  Change::make([&](Change&, auto& entries) {
    wanted = std::ranges::any_of(entries, [&](const Entry& each) {
      return each.awaits(thread) && each.hold != Hold::briefly && may_retry(each, name, traits);
    });
  });
  const std::optional<explain::Attempt> next = wanted ? std::optional(describe()) : std::nullopt;
  Change::make([&](Change& change, auto& entries) {
    following = false;
    for (Entry& each : entries) {
      if (each.awaits(thread)) judge_success(change, each, name, next);
      following = following || (each.tell && each.awaits(thread));
    }
  });
}

void settle(double seconds) {
  const std::uint64_t progress = state::total_progress();
  Change::make([&](Change& change, auto& entries) {
    for (Entry& each : entries) {
      const Seconds patience(each.attempt.may_be_probe ? kSecondsForProbe : seconds);
      const bool overdue = each.hold == Hold::for_retry && Clock::now() - each.time >= patience;
      if (!each.open || (each.hold != Hold::none && !overdue)) continue;
      if (each.attempt.may_be_probe && progress > each.progress) {
        change.handle(each, kDidWithout, true);
      } else if (each.raised() && progress > each.progress) {
        // An exception may be caught on another thread, as one from PyTorch's backward pass is.
        change.went_on(each);
      } else if (overdue) {
        change.show(each);
      }
    }
  });
}

void conclude_interrupted() {
  shielded([] {
    Change::make([](Change& change, auto& entries) {
      for (Entry& each : entries) {
        if (each.hold == Hold::for_end) change.show(each);
      }
    });
    report::record_exception(*stack::uncaught_exception());
  });
}

void conclude(int status) {
  settle(0);
  const stack::PythonException* exception = status != 0 ? stack::uncaught_exception() : nullptr;
  const std::uint64_t progress = state::total_progress();
  Change::make(
      [&](Change& change, auto& entries) {
        for (Entry& each : entries) {
          if (is_due(each, status, progress)) change.show(each);
        }
      },
      {.status = status, .exception = exception});
  if (exception != nullptr) report::record_exception(*exception);
}

}  // namespace cudatrace::diagnose
