// The stream captures that are in progress.
#pragma once

#include <cuda.h>

#include "report/finding.h"
#include "state/context.h"
#include "state/unknown_work.h"

namespace cudatrace::state {

// A stream that has joined another's capture by waiting for an event.
struct Fork {
  CUstream stream = nullptr;
  int thread = 0;
  StackId stack = StackId::none;
  std::optional<std::vector<CUgraphNode>> last_front;  // once the stream has been destroyed
};

// The last work of a fork, which nothing waited for when the capture was ended.
struct LooseEnd {
  CUstream stream = nullptr;
  StackId forked = StackId::none;
  const char* call = "";
  const Kernel* kernel = nullptr;
  StackId queued = StackId::none;
};

struct Capture {
  CUstream stream = nullptr;
  int thread = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  StackId stack = StackId::none;
  Tick began = 0;
  FindingNumber broken_by = FindingNumber::none;
  bool to_graphics = false;  // into a command list of Direct3D or Vulkan, not a graph
  CUcontext context = nullptr;
  std::vector<Fork> forks;
  std::vector<LooseEnd> loose_ends;
};

// The capture that a stream is in.
struct Membership {
  Tick began = 0;
  StackId stack = StackId::none;
  StackId forked = StackId::none;  // none for the stream that began it
};

// Call before the driver begins the capture, so that nothing of ours slips into it.
void add_capture(const Capture& capture);
void remove_capture(CUstream stream, int thread);
void remove_captures_of(CUcontext context);
std::vector<Capture> all_captures();
void blame_for_capture(Tick began, FindingNumber finding);
// What broke the capture that ended last, if that was on this stream.
FindingNumber what_ended_capture(CUstream stream);

void add_fork(Tick began, CUstream stream, StackId stack);
// Call before a stream is destroyed.
void close_fork(CUstream stream);
// Those that this thread can name.
std::vector<Fork> forks_of(CUstream origin);
void set_loose_ends(CUstream origin, std::vector<LooseEnd> ends);
std::optional<Membership> membership_of(CUstream stream);

constinit inline std::atomic<std::size_t> open_captures = 0;
inline bool any_capture() { return open_captures != 0; }

bool is_capturing_by_driver(CUstream stream);
// Whether work queued on `stream` now would go into a graph instead of running.
inline bool is_capturing(CUstream stream) {
  return stream != CU_STREAM_LEGACY && (any_capture() || unknown_calls_possible()) &&
         is_capturing_by_driver(stream);
}

}  // namespace cudatrace::state
