// Narrows a fault's candidates down by what the GPU told, and ranks the rest.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

struct Suspicion {
  const Candidate* candidate = nullptr;
  std::optional<Cause> cause;
};

struct Suspects {
  std::vector<Suspicion> ranked;  // the likeliest first
  std::string proof;              // what ruled the others out, if anything did
  std::string doubt;              // why one suspect would prove nothing
};

Suspects find_suspects(const Fault& fault);

}  // namespace cudatrace::explain
