// The layout of a flight recorder's file. Another layout needs another magic, and readers keep this one.
#pragma once

#include <array>
#include <cstdint>

namespace cudatrace::flight {

constexpr std::array<char, 8> kMagic = {'c', 't', 'f', 'l', 'i', 'g', 'h', '1'};

// An entry's state is 0 while it is empty or being written, and then twice its ticket, plus 1 once it is
// over.
constexpr std::uint64_t open_state(std::uint64_t ticket) { return ticket * 2; }
constexpr bool is_over(std::uint64_t state) { return state % 2 == 1; }

// Texts end at a zero byte or at the end of their array. Times are those of the log's stamps.
struct CallEntry {
  std::uint64_t state;
  std::uint64_t time_ns;
  std::int32_t thread;
  std::int32_t code;
  std::array<char, 56> name;
};

struct WorkEntry {
  std::uint64_t state;
  std::uint64_t time_ns;
  std::uint64_t launch;
  std::uint64_t stream;
  std::int32_t device;
  std::array<char, 60> place;
  std::array<char, 160> name;
};

// Each thread writes its calls to a lane, so that a thread which polls cannot overwrite the call in which
// another is stuck. Threads share a lane only when there have been more threads than lanes.
constexpr std::size_t kLanes = 64;
constexpr std::size_t kCallsPerLane = 16;
constexpr std::size_t kWorkEntries = 2048;

// The first release left all but the magic zero.
struct Header {
  std::array<char, 8> magic;
  std::array<char, 16> process;  // as in the log's stamps
  std::uint64_t spilled;         // bytes in use of the spill
  std::uint64_t lost;            // records that neither the log nor the spill took
  std::int32_t lost_error;       // why the log did not, as an errno value
};

struct File {
  Header header;
  alignas(64) std::array<std::array<CallEntry, kCallsPerLane>, kLanes> calls;
  std::array<WorkEntry, kWorkEntries> work;
};
static_assert(sizeof(File) == 606'272);

// The spill may follow: lines that the log did not take.
constexpr std::size_t kSpillBytes = 256 << 10;

}  // namespace cudatrace::flight
