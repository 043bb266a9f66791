// Devices, streams, events and graphs.
#include <thread>

#include "refused.h"

namespace {

void devices() {
  int answer = 0;
  std::size_t size = 0;
  cudaDeviceProp properties;
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  REFUSED(device_ordinal, cudaSetDevice(19));
  REFUSED(properties_ordinal, cudaGetDeviceProperties(&properties, 19));
  REFUSED(attribute_unknown, cudaDeviceGetAttribute(&answer, static_cast<cudaDeviceAttr>(999), 0));
  REFUSED(device_flags, cudaSetDeviceFlags(0x4000));
  REFUSED(device_schedules, cudaSetDeviceFlags(cudaDeviceScheduleSpin | cudaDeviceScheduleYield));
  REFUSED(cache_unknown, cudaDeviceSetCacheConfig(static_cast<cudaFuncCache>(9)));
  REFUSED(limit_unknown, cudaDeviceSetLimit(static_cast<cudaLimit>(99), 1));
  REFUSED(limit_unknown_read, cudaDeviceGetLimit(&size, static_cast<cudaLimit>(99)));
  REFUSED(limit_stack, cudaDeviceSetLimit(cudaLimitStackSize, kMiB));
  REFUSED(limit_sync_depth, cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 4));
  REFUSED(limit_fetch, cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 256));
  REFUSED(limit_persisting, cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1024 * kMiB));
  REFUSED(peer_self, cudaDeviceEnablePeerAccess(0, 0));
  REFUSED(peer_ordinal, cudaDeviceEnablePeerAccess(19, 0));
  REFUSED(peer_flags, cudaDeviceEnablePeerAccess(0, 1));
  REFUSED(peer_question, cudaDeviceCanAccessPeer(&answer, 0, 19));
  REFUSED(peer_disable, cudaDeviceDisablePeerAccess(0));
  REFUSED(cu_peer_self, cuCtxEnablePeerAccess(context, 0));
  CUdevice device = 0;
  REFUSED(cu_device_ordinal, cuDeviceGet(&device, 19));
  REFUSED(cu_context_flags, cuCtxCreate(&context, nullptr, 0x4000, 0));
  REFUSED(cu_retain_ordinal, cuDevicePrimaryCtxRetain(&context, 19));
  REFUSED(current_to_null, cudaGetDevice(nullptr));
  REFUSED(cu_start_flags, cuInit(1));
  std::thread([] {
    CUdeviceptr made = 0;
    REFUSED(no_context, cuMemAlloc(&made, 16));
  }).join();
}

void streams() {
  cudaStream_t stream = nullptr;
  cudaEvent_t start = nullptr, stop = nullptr, untimed = nullptr;
  REFUSED(stream_flags, cudaStreamCreateWithFlags(&stream, 6));
  REFUSED(stream_swapped, cudaStreamCreateWithPriority(&stream, -1, cudaStreamNonBlocking));
  REFUSED(stream_destroy_default, cudaStreamDestroy(nullptr));
  REFUSED(event_flags, cudaEventCreateWithFlags(&start, 0x40));
  REFUSED(event_shared_timing, cudaEventCreateWithFlags(&start, cudaEventInterprocess));
  cudaStreamCreate(&stream);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  cudaEventRecord(start, stream);
  cudaEventRecord(untimed, stream);
  cudaStreamSynchronize(stream);
  float time = 0;
  cudaIpcEventHandle_t handle;
  REFUSED(event_unrecorded, cudaEventElapsedTime(&time, start, stop));
  REFUSED(event_untimed, cudaEventElapsedTime(&time, untimed, start));
  REFUSED(event_null, cudaEventRecord(nullptr, stream));
  REFUSED(event_not_shared, cudaIpcGetEventHandle(&handle, untimed));
  REFUSED(wait_flags, cudaStreamWaitEvent(stream, start, 6));
  REFUSED(record_flags, cudaEventRecordWithFlags(start, stream, 6));
  REFUSED(callback_flags, cudaStreamAddCallback(
                              stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 1));
  REFUSED(capture_mode, cudaStreamBeginCapture(stream, static_cast<cudaStreamCaptureMode>(9)));
  cudaStreamAttrValue window{};
  window.accessPolicyWindow = {device_bytes(kMiB), kMiB, 1};
  constexpr auto kWindow = cudaStreamAttributeAccessPolicyWindow;
  REFUSED(window_size, cudaStreamSetAttribute(stream, kWindow,
                                              WITH(window, it.accessPolicyWindow.num_bytes = 1024 * kMiB)));
  REFUSED(window_ratio,
          cudaStreamSetAttribute(stream, kWindow, WITH(window, it.accessPolicyWindow.hitRatio = 60)));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REFUSED(graph_flags, cudaGraphCreate(&graph, 1));
  cudaGraphCreate(&graph, 0);
  REFUSED(instantiate_flags, cudaGraphInstantiateWithFlags(&executable, graph, 0x400));
  REFUSED(instantiate_both, cudaGraphInstantiate(&executable, graph,
                                                 cudaGraphInstantiateFlagAutoFreeOnLaunch |
                                                     cudaGraphInstantiateFlagDeviceLaunch));
  REFUSED(graph_null, cudaGraphLaunch(nullptr, stream));
  REFUSED(count_to_null, cudaGetDeviceCount(nullptr));
  REFUSED(stream_to_null, cudaStreamCreate(nullptr));
  REFUSED(event_to_null, cudaEventCreate(nullptr));
  REFUSED(time_to_null, cudaEventElapsedTime(nullptr, start, start));
  REFUSED(host_function_null, cudaLaunchHostFunc(stream, nullptr, nullptr));
}

}  // namespace

void settings() {
  devices();
  streams();
}
