// The stream captures that are in progress.
#pragma once

#include <cuda.h>

#include "report/finding.h"
#include "state/context.h"

namespace cudatrace::state {

struct Capture {
  CUstream stream = nullptr;
  int thread = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  StackId stack = StackId::none;
  Tick began = 0;
  FindingNumber broken_by = FindingNumber::none;
  bool to_graphics = false;  // into a command list of Direct3D or Vulkan, not a graph
};

// Call before the driver begins the capture, so that nothing of ours slips into it.
void add_capture(const Capture& capture);
void remove_capture(CUstream stream, int thread);
std::vector<Capture> all_captures();
void blame_for_capture(Tick began, FindingNumber finding);

bool any_capture();
// Whether work queued on `stream` now would go into a graph instead of running.
bool is_capturing(CUstream stream);

}  // namespace cudatrace::state
