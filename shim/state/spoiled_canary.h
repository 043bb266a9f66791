// Bytes behind a guarded block that something has written to. The guard hands one over for each block, once,
// shielded and outside its locks, to diagnose::report_overrun.
#pragma once

#include <vector>

#include <cuda.h>

#include "state/ledger.h"

namespace cudatrace::state {

struct SpoiledCanary {
  // What the check followed.
  enum class Moment : std::uint8_t { launch, wait, free, end };

  struct Suspect {
    Work work;                  // a kernel with its arguments, or a copy or memset with its range
    CUstream stream = nullptr;  // CU_STREAM_LEGACY and CU_STREAM_PER_THREAD stand for the default streams
    StackId replayed = StackId::none;  // for a graph's node: where the graph was launched
  };

  Allocation block;              // as it was when live
  std::uint64_t offset = 0;      // of the first changed byte, from the block's end
  std::uint64_t changed = 0;     // how many bytes differ from the canary
  std::vector<std::byte> bytes;  // from the first changed byte to the last
  Moment moment = Moment::end;

  // The work since it was last seen whole that had an argument into the block, oldest first. Work can also
  // reach it through a pointer in memory, so even a single suspect is not proven.
  std::vector<Suspect> suspects;
  std::uint64_t earlier_suspects = 0;  // left out of that list
};

}  // namespace cudatrace::state
