// Where an address lies, judged by the ledger.
#pragma once

#include <optional>
#include <string>

#include "state/ledger.h"

namespace cudatrace::checks {

struct Placement {
  enum class Kind {
    null,
    inside,
    past_end,     // just behind `allocation`
    freed,        // before the moment in question
    freed_later,  // after it
    host,         // ordinary host memory
    unknown,
  };

  Kind kind = Kind::unknown;
  std::uint64_t address = 0;
  state::Allocation allocation;

  std::uint64_t offset() const { return address - allocation.address; }
  // "256 bytes into a 4 KiB device allocation made at app.cu:12".
  std::string describe() const;
};

// Whether a framework that hands out parts of its blocks made this allocation.
bool by_caching_allocator(StackId stack);

// Places an address that was handed over at `moment`.
Placement place_address(std::uint64_t address, state::Tick moment);

}  // namespace cudatrace::checks
