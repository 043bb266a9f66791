// Whether a call that succeeded was a retry of one that had failed, or its fallback.
#pragma once

#include "explain/evidence.h"

namespace cudatrace::explain {

// What a call tried to do.
struct Attempt {
  std::string call;
  driver::Traits traits;
  StackId stack = StackId::none;
  std::size_t handles = 0;   // a hash of the handles and addresses that it was given
  std::uint64_t result = 0;  // the address at which it was to store its result
  int device = 0;
  std::optional<std::uint64_t> bytes;
  std::string kernel;
  LaunchShape shape;
  bool checked = true;          // false while nothing shows that the program has seen the failure
  bool raised = false;          // the caller is a framework, which turns failures into exceptions
  std::uint64_t call_site = 0;  // tells apart the calls in the program's source, whatever their callers
  bool has_succeeded = false;   // memory that came by the same stack is still held
  bool given_up = false;        // its allocator has no more tries, and raises an error
  bool may_be_probe = false;    // a lookup of a name that is only like a real one
  bool of_library = false;      // so it may have queued any amount of work; with no handles, any will do
};

// Completes "it failed, but …". Empty if `next` is just another call.
std::string describe_retry(const Attempt& failed, const Attempt& next);

}  // namespace cudatrace::explain
