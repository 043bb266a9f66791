// A failure that no other explainer knows.
#include <cuda.h>
#include <fmt/core.h>
#include "base/text.h"
#include "driver/errors.h"
#include "explain/explain.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

std::string_view advice_for(int code) {
  switch (code) {
    case CUDA_ERROR_NOT_INITIALIZED:
      return "Call cuInit before the call";
    case CUDA_ERROR_INVALID_HANDLE:
      return "Check for a handle that was destroyed, never created, or made on another GPU in the call";
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
      return "Look for a device reset or a destroyed context before the call";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "Check with nvidia-smi whether another process holds the GPU in exclusive mode, then repeat the "
             "call";
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
      return "Ask cudaDeviceCanAccessPeer before the call";
    case CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED:
      return "Pass the address that was registered, and only once, to the call";
    case CUDA_ERROR_NOT_PERMITTED:
      return "Check that no host function or stream callback makes the call";
    case CUDA_ERROR_NOT_SUPPORTED:
      return "Check that this GPU, driver and platform have the feature that is asked for";
    case CUDA_ERROR_NOT_READY:
      return "Wait for the event or the stream first, or accept \"not ready\" as an answer,";
    case CUDA_ERROR_NOT_FOUND:
      return "Check the name, which is mangled unless it is declared extern \"C\",";
    case driver::kRecaptureFailed:
      return "Destroy the graph and capture a new one, or queue the same work in the same order as before "
             "the call";
    default:
      return "Check the arguments of the call";
  }
}

}  // namespace

std::optional<Cause> api_error(const Failure& failure) {
  return Cause{.id = FindingId::api_error,
               .kind = without_numbers(failure.call.explanation),
               .degree = Degree::unknown,
               .summary = describe_failure(failure, failure.described),
               .fix = fmt::format("{} at {}.", advice_for(failure.code), failure.site.place)};
}

}  // namespace cudatrace::explain
