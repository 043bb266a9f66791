// How to get from a frame to its caller.
#pragma once

#include <cstdint>

#include "processor/registers.h"
#include "stack/loader.h"
#include "stack/memory.h"

namespace cudatrace::stack {

using processor::FrameRecord;

struct UnwindRule {
  enum class Kind : std::uint8_t {
    unknown,    // no unwind information, or of a sort that these rules cannot express
    outermost,  // the thread's first frame
    call,
    signal,  // the caller was interrupted, so its address follows no call
  };

  struct Place {
    enum class Base : std::uint8_t { none, stack_pointer, frame_pointer, caller_stack_pointer };
    Base base;
    std::int32_t offset;
  };

  Kind kind;
  bool stack_pointer_is_saved;  // the caller's is stored at its place, rather than being that place
  Place stack_pointer;
  Place return_address;
  Place frame_pointer;  // none if the frame leaves it alone
};

// The rule for the frame that `return_address` leads back to, in the loaded `file`. It costs microseconds.
UnwindRule unwind_rule(Address return_address, Range file, const NoFork&);

}  // namespace cudatrace::stack
