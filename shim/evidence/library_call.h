// Turns a call of one of NVIDIA's libraries into evidence.
#pragma once

#include <span>

#include "evidence/library_api.h"
#include "evidence/refusal.h"
#include "state/library_call.h"

namespace cudatrace::evidence::library {

// By value alone, since what its pointers led to may be gone.
explain::LibraryCall decode(const state::LibraryRecord& record, std::span<const double> floats = {});

// A call that has just returned.
struct Returned {
  state::LibraryRecord record;
  std::span<const double> floats;
  const void* target = nullptr;
  int status = 0;

  const Function& function() const { return functions()[record.function.index]; }
};

// Adds what its arguments lead to, and the library's own words.
explain::LibraryCall describe(const Returned& call);
std::string status_name(const Returned& call);
// What it tried to do. One matrix product stands in for another, so their calls have one name here.
explain::Attempt attempt_of(const explain::LibraryCall& call);
explain::Attempt attempt_of(const Refusal& refusal);

// Reading cuDNN's last error clears it. So the program's own cudnnGetLastErrorString, once it has returned,
// gets what we took, unless there was something newer.
void hand_on_last_error(char* message, std::size_t size);

}  // namespace cudatrace::evidence::library
