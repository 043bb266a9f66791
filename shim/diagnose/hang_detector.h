// Notices waits that have gone on too long, by comparing one look at the process with the next.
#pragma once

#include <map>

#include "attribution/running.h"
#include "base/poll.h"
#include "report/finding.h"
#include "state/thread.h"

namespace cudatrace::diagnose {

class HangDetector {
 public:
  // A limit of 0 reports nothing.
  explicit HangDetector(double limit_seconds) : limit_(limit_seconds) {}

  // Also reads every stream's markers, which the flight recorder relies on.
  void look();
  bool wait_reported() const { return episode_.has_value(); }

 private:
  // A call is known by its thread and that thread's count; running work, by its tick and node.
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  using Ages = std::map<Key, Clock::time_point>;

  // What has been reported, and is still going on.
  struct Episode {
    Key key;
    bool is_call = false;
    bool holds_up_host = false;
    Clock::time_point since;
    StackId place = StackId::none;
    Finding finding;
    FindingNumber number = FindingNumber::none;
  };

  std::vector<state::ThreadView> look_at_threads();
  std::vector<state::StreamView> look_at_streams();
  std::vector<attribution::Running> find_awaited(const std::vector<attribution::Running>& stuck,
                                                 std::span<const state::StreamView> streams,
                                                 const std::vector<state::ThreadView>& waiters) const;
  bool is_suppressed(const attribution::Running& running);
  bool faulted() const;
  bool is_usual(StackId place, double seconds) const;
  void begin(Episode episode);
  void end_if_over();
  double age(Clock::time_point since) const { return Seconds(now_ - since).count(); }

  double limit_;
  Clock::time_point now_ = Clock::now();
  Ages calls_;
  Ages running_;
  std::map<state::StreamId, state::Tick> oldest_;
  Clock::time_point last_progress_;     // of any marker
  std::map<int, std::uint64_t> polls_;  // by thread
  std::map<state::StreamId, Clock::time_point> last_polls_;
  std::uint64_t queued_ = 0;
  Clock::time_point last_queued_;
  std::set<Key> suppressed_;
  std::optional<Episode> episode_;
  std::map<StackId, double> ended_waits_;  // in seconds
};

}  // namespace cudatrace::diagnose
