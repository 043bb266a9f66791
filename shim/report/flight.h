// The flight recorder: the last calls and launches, in a mapped file that outlives a killed process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/options.h"

namespace cudatrace::flight {

// Names an entry until the ring overwrites it; after that, using it does nothing.
enum class Ticket : std::uint64_t { none = 0 };

inline bool enabled() { return options().flight_recorder; }

// These take no lock and make no system call, but for one in each thread's first.
Ticket call_began(std::string_view name);
void call_ended(Ticket call, int code);
// `place` is the user's line. `number` is 0 for a copy or a memset, whose `name` is the call's.
Ticket work_queued(std::uint64_t number, std::string_view name, int device, std::uintptr_t stream,
                   std::string_view place);
// The work was seen to have finished. That can be up to a quarter of a second after it did.
void work_finished(Ticket work);

// Keeps a line that the JSON log did not take, if there is room. It needs no descriptor, right or disk block.
bool spill(std::string_view line);
// `error` is an errno value.
void count_lost(int error);

struct Started {
  std::string file;     // its name; empty if there is no recorder
  std::string problem;  // why not, if the user asked for one
};
// Makes the file beside the JSON log, for the process that has this name and time 0 in its stamps.
Started start(std::string_view log, std::string_view process, std::uint64_t started_ns);
// For report::end(): a process that ends normally needs no such file, unless its log is incomplete.
void discard();

}  // namespace cudatrace::flight
