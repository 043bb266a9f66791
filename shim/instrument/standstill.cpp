// Only a pause tells work that waits for the host from work that is slow: the latter ends meanwhile. The
// stream has plenty to do then, and the outcome is kept for the place that queued the work.
#include "instrument/standstill.h"

#include <map>

#include "base/per_process.h"
#include "base/poll.h"

namespace cudatrace::instrument {
namespace {

constexpr Seconds kPause{0.5};
// A place may have been slow just once, as a collective is whose peers start late. So it gets another pause
// on its 8th standstill, its 64th and so on.
constexpr std::uint64_t kRetryFactor = 8;

struct Place {
  bool ends_by_itself = false;
  state::Tick last_work = 0;
  std::uint64_t standstills = 0;
  std::uint64_t next_pause = 1;

  bool is_due_a_pause(state::Tick work) {
    // Streams that stand at one place at once count as one.
    if (work <= last_work) return false;
    last_work = work;
    if (++standstills != next_pause) return false;
    next_pause *= kRetryFactor;
    return true;
  }
};

struct Places {
  std::mutex mutex;
  std::map<StackId, Place> known;
};

constinit PerProcess<Places> places;

auto with_place(StackId place, auto step) {
  const std::lock_guard lock(places->mutex);
  return step(places->known[place]);
}

}  // namespace

bool may_wait_for_host(state::Stream& stream, state::Stream::Standstill standstill) {
  const auto has_moved = [&] { return stream.oldest_unfinished() != standstill.work; };
  if (with_place(standstill.place, [](Place& place) { return place.ends_by_itself; }) || has_moved())
    return false;
  if (!with_place(standstill.place, [&](Place& place) { return place.is_due_a_pause(standstill.work); }))
    return true;
  if (!poll_until(kPause, has_moved)) return true;
  with_place(standstill.place, [](Place& place) { place.ends_by_itself = true; });
  return false;
}

}  // namespace cudatrace::instrument
