// Limits, attributes, peers, streams and events.
#include <cuda.h>
#include <fmt/core.h>

#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

constexpr std::uint64_t kLastLimit = 10;  // newer than the cuda.h that we compile with

void check_limit(const Rules& rules) {
  const Rules support = rules.giving({CUDA_ERROR_UNSUPPORTED_LIMIT, CUDA_ERROR_INVALID_VALUE});
  const Value limit = rules["limit"];
  const Value value = rules["value"];
  support.require(limit.number <= kLastLimit, limit, "that is no cudaLimit", "Pass one of cudaLimit*");
  if (limit.is(CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH) && rules["capability"].number >= 9) {
    support.blame(
        "cudaLimitDevRuntimeSyncDepth does not exist from sm_90 on, where kernels cannot wait for their "
        "children",
        "Leave this call out on such GPUs");
  }
  if (limit.is(CU_LIMIT_STACK_SIZE))
    rules.require(value.number <= kMostLocalBytes, value, "a thread can have only about 511 KiB",
                  "Give the stack of one thread, in bytes");
  if (limit.is(CU_LIMIT_MAX_L2_FETCH_GRANULARITY)) rules.at_most(value, 128, "Pass 32, 64 or 128");
  if (limit.is(CU_LIMIT_PERSISTING_L2_CACHE_SIZE))
    rules.at_most(value, rules["most_persisting"], "Ask for no more than that");
  const bool heap = limit.is(CU_LIMIT_MALLOC_HEAP_SIZE);
  if (value.known && (heap || limit.is(CU_LIMIT_PRINTF_FIFO_SIZE))) {
    rules.inferring().blame(
        fmt::format("{} cannot be set once a kernel that calls {} has been launched",
                    heap ? "cudaLimitMallocHeapSize" : "cudaLimitPrintfFifoSize", heap ? "malloc" : "printf"),
        "Set the limit before the first launch");
  }
}

void check_kernel_attribute(const Rules& rules) {
  const Value attribute = rules["attr"].otherwise(rules["attrib"]);
  const Value value = rules["value"].otherwise(rules["val"]);
  rules.require(attribute.number >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, attribute,
                "that attribute can only be read",
                "Pass one of cudaFuncAttribute*; the compiler sets the others");
  if (attribute.is(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT))
    rules.between(value.called("the carveout"), UINT64_MAX, 100, "Give a percentage, or -1 for the default");
  if (attribute.number >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
      attribute.number <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH &&
      volume(rules.failure().limits.kernel_cluster) != 0) {
    rules.giving({CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_INVALID_VALUE})
        .require(false, value.called("the cluster's size"), "the kernel's __cluster_dims__ has fixed it",
                 "Remove __cluster_dims__, or leave this call out");
  }
}

void check_peer(const Rules& rules) {
  const Value peer = rules["peer"];
  const int device = rules.failure().device;
  if (!peer.known) return;
  if (peer.is(device)) {
    rules
        .giving({CUDA_ERROR_INVALID_DEVICE, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
                 CUDA_ERROR_PEER_ACCESS_NOT_ENABLED})
        .blame(fmt::format("the peer is GPU {}, which is the current GPU itself", device),
               "Skip the current GPU in the loop over peers");
  }
  const std::string pair = fmt::format("GPU {} to GPU {}", device, peer.text());
  rules.giving({CUDA_ERROR_PEER_ACCESS_UNSUPPORTED})
      .blame("this machine has no direct path from " + pair,
             "Ask cudaDeviceCanAccessPeer first; cudaMemcpyPeer works without it, and nvidia-smi topo -p2p r "
             "shows the paths");
  rules.giving({CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED})
      .blame(fmt::format("access from {} is enabled already", pair),
             "Take this error as success, and clear it with cudaGetLastError");
  rules.giving({CUDA_ERROR_PEER_ACCESS_NOT_ENABLED})
      .blame(fmt::format("access from {} is not enabled", pair),
             "Disable it only once, with the GPU current that enabled it");
  rules.giving({CUDA_ERROR_TOO_MANY_PEERS})
      .blame(fmt::format("access from {} would give one of them more peers than it can have", pair),
             "Enable only the pairs that exchange data; without NVSwitch a GPU has at most 8");
}

void check_timing(const Rules& rules) {
  const Rules early = rules.giving({CUDA_ERROR_NOT_READY});
  constexpr std::string_view kRecord =
      "Record both events, and wait for the second, before you ask for the time";
  constexpr std::string_view kWait = "Call cudaEventSynchronize on the end event first";
  for (const std::string key : {"start", "end"}) {
    const Value alone = rules[key + ".alone"];
    const Value flags = rules[key + ".flags"];
    const std::string event = fmt::format("the {} event", key);
    if (alone.is(CUDA_ERROR_NOT_READY)) {
      early.blame(event + " had not happened yet, so no time was stored", kWait);
    }
    const Rules refused = rules.giving({CUDA_ERROR_INVALID_HANDLE});
    if (flags.has_bits(CU_EVENT_DISABLE_TIMING)) {
      refused.blame(event + " was created with cudaEventDisableTiming",
                    "Create it without that flag; in PyTorch, pass enable_timing=True");
    }
    if (flags.known && alone.is(CUDA_ERROR_INVALID_HANDLE))
      refused.blame(event + " has never been recorded", kRecord);
  }
  // The events cannot be asked during a capture, or of an older driver.
  const Value asked = rules["start.alone"];
  if (rules["start.flags"].known && rules["end.flags"].known &&
      (!asked.known || asked.is(CUDA_ERROR_NOT_FOUND)))
    rules.giving({CUDA_ERROR_INVALID_HANDLE})
        .inferring()
        .blame("one of the events has never been recorded", kRecord);
  // It may have happened since.
  early.blame("one of the events had not happened yet, so no time was stored", kWait);
}

void check_flags(const Rules& rules) {
  const Value flags = rules["flags"];
  if (rules.is("EventCreate*") && flags.has_bits(CU_EVENT_INTERPROCESS) &&
      !flags.has_bits(CU_EVENT_DISABLE_TIMING))
    rules.blame("flags has cudaEventInterprocess without cudaEventDisableTiming", "Pass both flags");
  if (const Value made = rules["event.flags"]; made.known && !made.has_bits(CU_EVENT_INTERPROCESS)) {
    rules.giving({CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_INVALID_HANDLE})
        .blame("the event was created without cudaEventInterprocess",
               "Create it with cudaEventInterprocess | cudaEventDisableTiming");
  }
  if (rules.is("GraphInstantiate*") && flags.has_bits(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                                      CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)) {
    rules.blame("flags asks for both device launch and auto-free, which exclude each other",
                "Drop one of the two");
  }
  if (rules.is("SetDeviceFlags CtxCreate CtxSetFlags DevicePrimaryCtxSetFlags")) {
    const std::uint64_t ways = flags.number & CU_CTX_SCHED_MASK;
    rules.require((ways & (ways - 1)) == 0, flags, "that is more than one way to wait",
                  "Pass only one of cudaDeviceSchedule*");
  }
}

void check_stream(const Rules& rules) {
  rules.at_most(rules["window"], rules["most_window"], "Cover only the part that is used most");
  if (const Value ratio = rules["ratio"]; ratio.is_set())
    rules.blame(fmt::format("{} is {}, but it must be from 0 to 1", ratio.name, ratio.field->text),
                "Give a fraction, not a percentage");
  const Value stream = rules["first"];
  if (rules.is("StreamDestroy") && stream.number <= reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD)) {
    rules.giving({CUDA_ERROR_INVALID_HANDLE, CUDA_ERROR_INVALID_VALUE})
        .blame("its stream is the default stream, which cannot be destroyed",
               "Destroy only streams that you created");
  }
}

}  // namespace

void check_settings(const Rules& rules) {
  if (rules.is("DeviceSetLimit DeviceGetLimit CtxSetLimit CtxGetLimit")) check_limit(rules);
  if (rules.is("FuncSetAttribute KernelSetAttribute*")) check_kernel_attribute(rules);
  if (rules.is("EventElapsedTime")) check_timing(rules);
  if (rules.is("DeviceGetAttribute")) {
    const Value attribute = rules["attr"].otherwise(rules["attrib"]);
    if (rules["first"].is_set())
      rules.inferring().require(false, attribute, "this driver knows no such attribute",
                                "Update the driver, or take this error to mean that the feature is missing");
  }
  check_peer(rules);
  check_flags(rules);
  check_stream(rules);
}

}  // namespace cudatrace::explain
