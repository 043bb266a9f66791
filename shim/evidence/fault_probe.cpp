#include "evidence/fault_probe.h"

#include "base/per_process.h"
#include "base/poll.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "state/captures.h"

namespace cudatrace::evidence {
namespace {

struct Probes {
  std::atomic<int> queries = 0;
  std::atomic<int> endings = 0;
};

constinit PerProcess<Probes> probes;

// The query is harmless, and fails in this way while any blocking stream is capturing.
bool unknown_capture_blocks_default_stream() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return state::unknown_calls_possible() &&
         CT_DRIVER(cuStreamIsCapturing)(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

}  // namespace

// Any use of the default stream breaks the capture of a blocking stream, whatever the mode. So this
// gives way to captures, and a capture that is about to begin waits for it.
std::optional<int> ask_for_fault(CUcontext context) {
  std::optional<int> fault;
  ++probes->queries;
  if (!state::any_capture()) {
    const driver::ContextScope scope(context);
    const driver::RelaxedCapture relaxed;
    if (!unknown_capture_blocks_default_stream()) {
      const int result = CT_DRIVER(cuStreamQuery)(CU_STREAM_LEGACY);
      fault = driver::find_fault(result) != nullptr ? result : 0;
    }
  }
  --probes->queries;
  return fault;
}

int ask_for_fault_unless_ending(const state::Context& context) {
  ++probes->queries;
  const bool alive = probes->endings == 0 && state::find_context(context.handle).get() == &context;
  const int fault = alive ? ask_for_fault(context.handle).value_or(0) : 0;
  --probes->queries;
  return fault;
}

void let_probes_finish() {
  poll_until(Seconds(1), [] { return probes->queries == 0; });
}

ContextMayEnd::ContextMayEnd() {
  ++probes->endings;
  let_probes_finish();
}

ContextMayEnd::~ContextMayEnd() { --probes->endings; }

}  // namespace cudatrace::evidence
