// The functions of cudart that PyTorch's libraries import and the simulated runtime lacks. It is loaded after
// that runtime, and has no symbol versions, so it serves cudart 12 and 13.
#include <cstring>

#include <cuda_runtime_api.h>

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* /*pointer*/) {
  attributes->type = cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

// cudart 12 has the same fields up to here, and then a clock rate that 13 lacks.
cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* properties, int device) {
  constexpr std::size_t kMajor = 360;
  cudaDeviceProp known{};
  const cudaError_t result = cudaGetDeviceProperties(&known, device);
  std::memcpy(properties, &known, offsetof(cudaDeviceProp, totalConstMem));
  std::memcpy(reinterpret_cast<char*>(properties) + kMajor, &known.major, sizeof(int));
  return result;
}

// Enough for a tensor to be shared, though no other process can open it.
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t /*event*/) {
  *handle = {};
  return cudaSuccess;
}

int unsupported() { return cudaErrorNotSupported; }
}

#define UNSUPPORTED(name) asm(".globl " #name "\n.set " #name ", unsupported");
UNSUPPORTED(cudaDeviceCanAccessPeer)
UNSUPPORTED(cudaDeviceEnablePeerAccess)
UNSUPPORTED(cudaDeviceGetDefaultMemPool)
UNSUPPORTED(cudaDeviceGetGraphMemAttribute)
UNSUPPORTED(cudaDeviceGetPCIBusId)
UNSUPPORTED(cudaDeviceSetGraphMemAttribute)
UNSUPPORTED(cudaEventElapsedTime)
UNSUPPORTED(cudaEventRecordWithFlags)
UNSUPPORTED(cudaGetSymbolAddress)
UNSUPPORTED(cudaGraphAddNode)
UNSUPPORTED(cudaGraphConditionalHandleCreate)
UNSUPPORTED(cudaGraphDebugDotPrint)
UNSUPPORTED(cudaGraphNodeGetDependencies)
UNSUPPORTED(cudaGraphRetainUserObject)
UNSUPPORTED(cudaIpcCloseMemHandle)
UNSUPPORTED(cudaIpcGetMemHandle)
UNSUPPORTED(cudaIpcOpenEventHandle)
UNSUPPORTED(cudaIpcOpenMemHandle)
UNSUPPORTED(cudaKernelSetAttributeForDevice)
UNSUPPORTED(cudaLibraryGetGlobal)
UNSUPPORTED(cudaLibraryGetKernel)
UNSUPPORTED(cudaLibraryGetKernelCount)
UNSUPPORTED(cudaLibraryGetManaged)
UNSUPPORTED(cudaLibraryGetUnifiedFunction)
UNSUPPORTED(cudaLibraryLoadData)
UNSUPPORTED(cudaLibraryLoadFromFile)
UNSUPPORTED(cudaLibraryUnload)
UNSUPPORTED(cudaMemPoolGetAttribute)
UNSUPPORTED(cudaMemPoolSetAccess)
UNSUPPORTED(cudaMemPoolSetAttribute)
UNSUPPORTED(cudaMemPoolTrimTo)
UNSUPPORTED(cudaMemcpy2DAsync)
UNSUPPORTED(cudaMemcpyPeerAsync)
UNSUPPORTED(cudaMemcpyToSymbol)
UNSUPPORTED(cudaOccupancyMaxActiveBlocksPerMultiprocessor)
UNSUPPORTED(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
UNSUPPORTED(cudaProfilerStart)
UNSUPPORTED(cudaProfilerStop)
UNSUPPORTED(cudaStreamAddCallback)
UNSUPPORTED(cudaStreamBeginCaptureToGraph)
UNSUPPORTED(cudaStreamGetCaptureInfo)
UNSUPPORTED(cudaStreamGetCaptureInfo_v2)
UNSUPPORTED(cudaStreamGetPriority)
UNSUPPORTED(cudaStreamUpdateCaptureDependencies)
UNSUPPORTED(cudaUserObjectCreate)
UNSUPPORTED(cudaUserObjectRelease)
