// Chooses the memory that a snapshot saves: what launches can reach, breadth first, under a cap.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "evidence/driver_readings.h"

namespace cudatrace::evidence {

// Ranges that neither overlap nor adjoin.
class RangeSet {
 public:
  // Returns the parts that were not in the set yet.
  std::vector<Range> add(Range range);
  std::vector<Range> ranges() const;

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // by start
};

class Reach {
 public:
  struct World {
    // The tensor or allocation that an address points into. Any word of memory may be asked about.
    std::function<std::optional<Range>(std::uint64_t address)> block_at;
    std::function<std::size_t(std::uint64_t address, std::span<std::byte> into)> read;
    std::function<bool()> has_time;
  };

  Reach(std::uint64_t cap, std::size_t most_ranges) : bytes_left_(cap), most_ranges_(most_ranges) {}

  // Keeps a range from being taken.
  void exclude(Range range) { known_.add(range); }
  // Takes what the pointers in `roots` lead to, then what pointers in that lead to, and so on. Where the cap
  // is too small, small blocks come first, and large ones share the rest, from where they are pointed to.
  // Returns the blocks that `roots` point into.
  std::vector<Range> follow(std::span<const std::string_view> roots, const World& world);
  // Takes a range if there is room, without looking into it.
  void take_if_room(Range range);

  // In the order of their importance.
  const std::vector<Range>& taken() const { return taken_; }
  // What can be reached, but is not taken.
  std::vector<Range> left_out() const;
  bool ran_out_of_time() const { return ran_out_of_time_; }

 private:
  void want(std::uint64_t pointer, Range block);
  std::vector<Range> take_share(std::uint64_t budget);
  void search(Range range, const World& world);

  std::uint64_t bytes_left_;
  std::size_t most_ranges_;
  RangeSet known_;                                  // wanted, taken or excluded
  std::map<std::uint64_t, std::uint64_t> waiting_;  // wanted: the ends, by start
  std::vector<Range> taken_;
  bool found_more_ = false;
  bool ran_out_of_time_ = false;
};

}  // namespace cudatrace::evidence
