// How one process ended, and what ended it.
#pragma once

#include <cstdint>

#include "log/job.h"

namespace cudatrace::tools {

enum class Outcome { well, badly, unknown };

Outcome outcome_of(const Job& job, const Process& process);

// The first error that makes later calls fail, if one stands.
const Occurrence* lasting_error(const Process& process);
// A wait that never ended, if there is one.
const Occurrence* standing_hang(const Process& process);

// The error that ended a process that failed. Null if there is none, or if an exception of its own did.
const Occurrence* fatal_error(const Process& process);
// When that took effect, on the wall clock: a process that was killed may have gone on long after it.
std::uint64_t time_of_failure(const Process& process, const Occurrence& error);

// Whether its exception only tells that the program was stuck, or that the user lost patience.
bool was_interrupted(const Process& process);

}  // namespace cudatrace::tools
