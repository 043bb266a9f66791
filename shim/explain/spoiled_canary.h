// Bytes behind a guarded block that something has written to, with no fault.
#pragma once

#include "explain/cause.h"

namespace cudatrace::explain {

struct SpoiledCanary {
  struct Suspect {
    Work work;
    bool well_tried = false;           // it is a framework's or NVIDIA's kernel, which runs in every program
    StackId replayed = StackId::none;  // for a graph's node
  };

  Block block;
  std::uint64_t offset = 0;  // of the first changed byte, from the block's end
  std::uint64_t bytes = 0;   // from that to the last
  std::string noticed;       // "when it was freed"
  // The work that was given the block since the canary was last whole, oldest first.
  std::vector<Suspect> suspects;
  std::uint64_t earlier_suspects = 0;  // left out of that list
};

// The same for all that one cause spoils. It needs no place to have been looked up.
std::string repeat_key_of(const SpoiledCanary& canary);
Finding explain(const SpoiledCanary& canary);

}  // namespace cudatrace::explain
