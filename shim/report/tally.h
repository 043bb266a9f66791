// Numbers a process's findings, counts their repeats, and keeps their total within bounds.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "report/finding.h"

namespace cudatrace::report {

class Tally {
 public:
  // Each id and severity has a quota of its own, so that no flood can crowd out another kind. Past it,
  // errors and warnings are still written briefly, since any of them may be the one that ends the run.
  static constexpr int kQuota = 25;
  static constexpr int kBriefQuota = 500;
  static constexpr int kNoteQuota = 100;

  enum class Verdict { write, write_briefly, repeat, drop, first_drop };
  struct Admission {
    Verdict verdict;
    FindingNumber number = FindingNumber::none;
  };
  Admission admit(const Finding& finding, bool shown, bool past_caps = false);

  // The finding is over, as a handled error or a wait that has ended is, and frees its place. Returns its
  // summary, unless it did not stand.
  std::optional<std::string> release(FindingNumber number);
  bool stands(FindingNumber number);
  std::vector<FindingNumber> standing_errors();

  // Counts one more occurrence without a lock, and returns the count; 0 for a number that is not in use.
  std::uint64_t count(FindingNumber number);

  struct Repeated {
    FindingNumber number;
    std::uint64_t count;
    bool shown;
    FindingId id;
    std::string summary;
  };
  std::vector<Repeated> repeated();
  std::uint64_t dropped() const { return dropped_; }

 private:
  static constexpr std::size_t kCapacity = 8192;

  struct Kind {
    int standing = 0;  // written, and neither taken back nor over
    int written = 0;
    bool overflowed = false;
  };
  struct Entry {
    FindingId id;
    std::string summary;
    Severity severity;
    std::size_t key;
    bool shown;
    bool superseded = false;
    bool over = false;
  };

  Entry* standing_entry(FindingNumber number);
  void supersede(Entry& earlier, Severity by);

  std::mutex mutex_;
  std::map<std::pair<FindingId, Severity>, Kind> kinds_;
  std::map<std::size_t, FindingNumber> numbers_;  // by key
  std::vector<Entry> entries_;                    // by number, from 1
  std::array<std::atomic<std::uint64_t>, kCapacity> counts_{};
  std::atomic<std::uint64_t> dropped_ = 0;
};

}  // namespace cudatrace::report
