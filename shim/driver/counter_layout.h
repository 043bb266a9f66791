// All that cudatrace knows of the counters by which libcuda orders a stream's kernels. None of it is public.
// The source is the memory of processes on driver 580.178 and compute capability 9.0, compared before and
// after each kind of work. A context uses counters only once instrument/calibration.cpp has proven it all.
//
// A stream owns a ring of eight slots, and each launch takes the next. A slot has a counter in host memory,
// which the GPU sets just before the kernel starts and again when it has finished. An ordinary launch waits
// for that second value of the launch before it. A stream's tail lists what its next work must wait for, so
// right after a launch it has one entry, with that launch's slot.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudatrace::driver {

// Where a stream's object has these. It is large, and so the likeliest to change: they are searched for.
struct StreamLayout {
  std::size_t id = 0;    // as cuStreamGetId gives it; 336 on driver 580
  std::size_t tail = 0;  // a pointer; 616 on driver 580
};

namespace layout {

// A CUstream points at a pointer to its object. A context has its default stream's among its first words,
// and so has one of the thread's specific values for the per-thread stream.
constexpr std::size_t kContextReach = 256;
constexpr std::size_t kThreadValueReach = 64;
constexpr std::size_t kStreamReach = 1024;
constexpr std::size_t kStreamContext = 16;

constexpr std::size_t kTailContext = 8;
constexpr std::size_t kTailCount = 16;  // 32 bits, and what follows them is not cleared
constexpr std::size_t kTailEntries = 24;
constexpr std::size_t kTailOwnEntries = 40;  // where the entries lie until there are too many

constexpr std::size_t kEntryKind = 0;  // likewise; all other fields have 64 bits
constexpr std::size_t kEntrySlot = 8;
constexpr std::size_t kEntryLap = 16;
constexpr std::uint32_t kLaunchKind = 3;

constexpr std::size_t kSlotSemaphore = 24;
constexpr std::size_t kSlotStream = 40;
constexpr std::size_t kSlotPrevious = 48;  // in the ring
constexpr std::size_t kSlotLap = 96;       // how often it has been taken, by any stream
constexpr std::size_t kSemaphoreCounter = 16;

// A counter has 32 bits.
constexpr std::uint32_t finished_value(std::uint64_t lap) { return static_cast<std::uint32_t>(4 * lap + 2); }
constexpr std::uint32_t started_value(std::uint32_t finished) { return finished - 1; }

}  // namespace layout
}  // namespace cudatrace::driver
