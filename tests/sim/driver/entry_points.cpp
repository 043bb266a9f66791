// cuGetProcAddress. As with the real driver, every answer is the address of an exported symbol.
#include <string_view>

#include "device.h"
#include "newer_calls.h"
#include "per_thread.h"

// clang-format off
#define STREAM_CALLS(X) \
  X(cuEventRecord, cuEventRecord_ptsz) \
  X(cuGraphInstantiateWithParams, cuGraphInstantiateWithParams_ptsz) \
  X(cuGraphLaunch, cuGraphLaunch_ptsz) \
  X(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz) \
  X(cuLaunchHostFunc, cuLaunchHostFunc_ptsz) \
  X(cuLaunchKernel, cuLaunchKernel_ptsz) \
  X(cuLaunchKernelEx, cuLaunchKernelEx_ptsz) \
  X(cuMemAllocAsync, cuMemAllocAsync_ptsz) \
  X(cuMemFreeAsync, cuMemFreeAsync_ptsz) \
  X(cuMemcpy, cuMemcpy_ptds) \
  X(cuMemcpyAsync, cuMemcpyAsync_ptsz) \
  X(cuMemcpyDtoD, cuMemcpyDtoD_v2_ptds) \
  X(cuMemcpyDtoH, cuMemcpyDtoH_v2_ptds) \
  X(cuMemcpyHtoD, cuMemcpyHtoD_v2_ptds) \
  X(cuMemsetD8, cuMemsetD8_v2_ptds) \
  X(cuMemsetD8Async, cuMemsetD8Async_ptsz) \
  X(cuStreamBeginCapture, cuStreamBeginCapture_v2_ptsz) \
  X(cuStreamEndCapture, cuStreamEndCapture_ptsz) \
  X(cuStreamGetCaptureInfo, cuStreamGetCaptureInfo_v3_ptsz) \
  X(cuStreamGetCtx, cuStreamGetCtx_ptsz) \
  X(cuStreamGetFlags, cuStreamGetFlags_ptsz) \
  X(cuStreamGetId, cuStreamGetId_ptsz) \
  X(cuStreamIsCapturing, cuStreamIsCapturing_ptsz) \
  X(cuStreamQuery, cuStreamQuery_ptsz) \
  X(cuStreamSynchronize, cuStreamSynchronize_ptsz) \
  X(cuStreamWaitEvent, cuStreamWaitEvent_ptsz) \
  X(cuStreamWaitValue32, cuStreamWaitValue32_v2_ptsz) \
  X(cuStreamWriteValue32, cuStreamWriteValue32_v2_ptsz)
// clang-format on

STREAM_CALLS(SIM_PER_THREAD_VARIANT)

#undef cuGetProcAddress

// The form that cudart 11 asks for.
extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}

// Stands for a function that a later driver adds, and that no toolkit's headers declare.
extern "C" CUresult cuLaunchFromFuture(double* sum, int a, int b, int c, int d, int e, int f, double g) {
  *sum = a + b + c + d + e + f + g;
  return CUDA_SUCCESS;
}

namespace {

struct EntryPoint {
  std::string_view name;
  int since;
  void* function;
  void* per_thread_function;
};

// The name is the one written here; the address is of the version that cuda.h's macros select.
#define CALL(name) \
  { #name, 0, reinterpret_cast < void*>(&(name)) }
#define CALL_SINCE(version, name, symbol) \
  { #name, version, reinterpret_cast < void*>(&(symbol)) }
#define STREAM_CALL(name, variant) \
  {#name, 0, reinterpret_cast<void*>(&(name)), reinterpret_cast<void*>(&sim_##variant)},

// The first row that matches wins.
const EntryPoint kEntryPoints[] = {
    // clang-format off
    CALL_SINCE(12000, cuGetProcAddress, cuGetProcAddress_v2),
    CALL_SINCE(13000, cuCtxGetDevice, cuCtxGetDevice_v2),
    CALL_SINCE(13000, cuCtxSynchronize, cuCtxSynchronize_v2),
    CALL_SINCE(kFutureVersion, cuLaunchKernel, cuLaunchKernel_v9),
    CALL(cuStreamBeginRecaptureToGraph), CALL(cuStreamBeginCaptureToCig), CALL(cuStreamEndCaptureToCig),
    CALL(cuMemcpyWithAttributesAsync), CALL(cuTileRun), CALL(cuStreamRecord),
    STREAM_CALLS(STREAM_CALL)
    CALL(cuCtxCreate), CALL(cuCtxDestroy), CALL(cuCtxGetCurrent), CALL(cuCtxGetDevice), CALL(cuCtxGetId),
    CALL(cuCtxSetLimit),
    CALL(cuCtxPopCurrent), CALL(cuCtxPushCurrent), CALL(cuCtxSetCurrent), CALL(cuCtxSynchronize),
    CALL(cuDeviceGet), CALL(cuDeviceGetAttribute), CALL(cuDeviceGetCount), CALL(cuDeviceGetName),
    CALL(cuDeviceGetUuid), CALL(cuDevicePrimaryCtxGetState), CALL(cuDevicePrimaryCtxRelease),
    CALL(cuDevicePrimaryCtxReset), CALL(cuDevicePrimaryCtxRetain), CALL(cuDeviceTotalMem),
    CALL(cuEventElapsedTime), CALL(cuModuleEnumerateFunctions), CALL(cuModuleGetFunctionCount),
    CALL(cuDriverGetVersion), CALL(cuEventCreate), CALL(cuEventDestroy), CALL(cuEventQuery),
    CALL(cuModuleGetGlobal),
    CALL(cuEventSynchronize), CALL(cuFuncGetAttribute), CALL(cuFuncGetModule), CALL(cuFuncGetName),
    CALL(cuFuncGetParamInfo), CALL(cuFuncSetAttribute), CALL(cuGetErrorName), CALL(cuGetErrorString),
    CALL(cuGetExportTable), CALL(cuGetProcAddress), CALL(cuGraphAddChildGraphNode),
    CALL(cuGraphAddDependencies), CALL(cuGraphAddEmptyNode), CALL(cuGraphAddKernelNode),
    CALL(cuGraphChildGraphNodeGetGraph), CALL(cuGraphClone), CALL(cuGraphCreate), CALL(cuGraphDestroy),
    CALL(cuGraphExecChildGraphNodeSetParams), CALL(cuGraphExecDestroy), CALL(cuGraphExecKernelNodeSetParams),
    CALL(cuGraphExecUpdate), CALL(cuGraphGetEdges), CALL(cuGraphGetNodes), CALL(cuGraphGetRootNodes),
    CALL(cuGraphInstantiateWithFlags), CALL(cuGraphKernelNodeGetParams), CALL(cuGraphKernelNodeSetParams),
    CALL(cuGraphNodeFindInClone), CALL(cuGraphNodeGetDependencies), CALL(cuGraphNodeGetDependentNodes),
    CALL(cuGraphNodeGetEnabled), CALL(cuGraphNodeGetType), CALL(cuGraphNodeSetEnabled),
    CALL(cuGraphRemoveDependencies), CALL(cuInit), CALL(cuKernelGetAttribute), CALL(cuKernelGetFunction),
    CALL(cuKernelGetLibrary), CALL(cuKernelGetName), CALL(cuKernelGetParamInfo), CALL(cuKernelSetAttribute),
    CALL(cuLibraryGetKernel), CALL(cuLibraryGetModule), CALL(cuLibraryLoadData), CALL(cuLibraryUnload),
    CALL(cuLogsRegisterCallback), CALL(cuLogsUnregisterCallback), CALL(cuMemAddressFree),
    CALL(cuMemAddressReserve), CALL(cuMemAlloc), CALL(cuMemAllocHost), CALL(cuMemAllocManaged),
    CALL(cuMemCreate), CALL(cuMemFree), CALL(cuMemFreeHost), CALL(cuMemGetAllocationGranularity),
    CALL(cuMemGetInfo), CALL(cuMemHostAlloc), CALL(cuMemHostGetDevicePointer), CALL(cuMemHostRegister),
    CALL(cuMemHostUnregister), CALL(cuMemMap), CALL(cuMemRelease), CALL(cuMemSetAccess), CALL(cuMemUnmap),
    CALL(cuModuleGetFunction), CALL(cuModuleLoad), CALL(cuModuleLoadData), CALL(cuModuleLoadDataEx),
    CALL(cuModuleUnload), CALL(cuPointerGetAttribute), CALL(cuLaunchFromFuture), CALL(cuStreamCreate),
    CALL(cuStreamCreateWithPriority), CALL(cuStreamDestroy), CALL(cuThreadExchangeStreamCaptureMode),
    CALL(cuIpcGetMemHandle), CALL(cuIpcOpenMemHandle), CALL(cuIpcCloseMemHandle), CALL(cuMemAllocPitch),
    CALL(cuMemGetAddressRange), CALL(cuMemExportToShareableHandle), CALL(cuMemImportFromShareableHandle),
    CALL(cuDeviceCanAccessPeer), CALL(cuCtxEnablePeerAccess), CALL(cuMemcpyPeerAsync), CALL(cuMemcpy2D),
    // clang-format on
};

}  // namespace

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (version > sim::driver_version()) return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.name != name || entry.since > version) continue;
    const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    *function =
        per_thread && entry.per_thread_function != nullptr ? entry.per_thread_function : entry.function;
    break;
  }
  sim::set_optional(
      status, *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  return CUDA_SUCCESS;
}
