// api-error: a failure that no other check explains.
#include <algorithm>

#include <fmt/core.h>

#include "checks/failure.h"

namespace cudatrace::checks {
namespace {

constexpr int kAnyError = 0;

// Failures that healthy programs use as answers: an error, and a part of the call's name.
struct Routine {
  int code;
  std::string_view name;
};

constexpr auto kRoutine = std::to_array<Routine>({
    {CUDA_ERROR_NOT_READY, ""},
    {CUDA_ERROR_INVALID_CONTEXT, "CtxGet"},
    {CUDA_ERROR_NOT_INITIALIZED, "CtxGet"},
    {CUDA_ERROR_NOT_INITIALIZED, "cuDeviceGetCount"},
    {CUDA_ERROR_NOT_INITIALIZED, "PrimaryCtxGetState"},
    {CUDA_ERROR_CONTEXT_IS_DESTROYED, "CtxGet"},
    {CUDA_ERROR_NOT_FOUND, "ModuleGet"},
    {CUDA_ERROR_NOT_FOUND, "LibraryGet"},
    {CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, ""},
    {CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "DisablePeerAccess"},
    {CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, ""},
    {CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE, ""},
    {CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, ""},
    {CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "IsCapturing"},
    {CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "GetCaptureInfo"},
    {CUDA_ERROR_NOT_PERMITTED, "cuMemCreate"},
    {CUDA_ERROR_NOT_SUPPORTED, "cuMemCreate"},
    {CUDA_ERROR_INVALID_VALUE, "GetParamInfo"},
    {CUDA_ERROR_INVALID_VALUE, "DeviceGetAttribute"},
    {CUDA_ERROR_INVALID_VALUE, "HostGetFlags"},
    {CUDA_ERROR_INVALID_VALUE, "HostGetDevicePointer"},
    {CUDA_ERROR_INVALID_HANDLE, "GetName"},
    {kAnyError, "PointerGetAttribute"},
    {kAnyError, "MemGetAddressRange"},
    {kAnyError, "MemRetainAllocationHandle"},
    {kAnyError, "GetExportTable"},
    {kAnyError, "GetProcAddress"},
    {kAnyError, "GetDriverEntryPoint"},
    {kAnyError, "cuGetError"},
    {kAnyError, "Profiler"},
});

// cudart makes a call, and only if that fails for want of a context does it make one and try again.
bool is_lazy_start(const Failure& failure) {
  return failure.caller_has_runtime &&
         (failure.code == CUDA_ERROR_NOT_INITIALIZED || failure.code == CUDA_ERROR_INVALID_CONTEXT ||
          failure.code == CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

bool is_routine(const Failure& failure) {
  const bool listed = std::ranges::any_of(kRoutine, [&](const Routine& each) {
    return (each.code == kAnyError || each.code == failure.code) && failure.named(each.name);
  });
  const bool own = stack::owner_of(failure.caller) == Owner::user;
  // Frameworks try optional features, and the driver logs for calls of theirs that we never see.
  const bool tried = !own && (failure.code == CUDA_ERROR_NOT_SUPPORTED || failure.call.name.empty());
  return listed || tried || is_lazy_start(failure) || (failure.by_nvidia_library() && !failure.launch);
}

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
    case CUDA_ERROR_NOT_SUPPORTED:
      return "Check that this GPU, driver and platform have the feature that is asked for";
    default:
      return "Check the arguments of the call";
  }
}

std::string summary_of(const Failure& failure, const std::string& call) {
  if (failure.call.name.empty()) {
    return fmt::format("{} was refused: {}", call.empty() ? "a runtime call" : call,
                       failure.call.explanation);
  }
  return fmt::format("{} failed with {} (error {})", call, failure.call.error, failure.call.code);
}

}  // namespace

Finding routine_note(const Failure& failure) {
  Finding note = failure.finding(
      FindingId::api_error, summary_of(failure, failure.call.name),
      "Programs usually expect and handle this, so it matters only if yours failed just after.");
  note.severity = Severity::note;
  return note;
}

Finding explain_plainly(const Failure& failure) {
  if (is_routine(failure)) return routine_note(failure);
  return failure.finding(FindingId::api_error, summary_of(failure, failure.describe_call()),
                         fmt::format("{} at {}.", advice_for(failure.code), stack::place(failure.stack)));
}

}  // namespace cudatrace::checks
