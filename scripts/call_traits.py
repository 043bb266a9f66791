"""What is known of each CUDA call beyond its prototype. Patterns match whole base names."""

from __future__ import annotations

import re

# The Trait enumeration of shim/driver/call_traits.h.
TRAITS = {
    "starts": r"cuInit",
    "launches": r"cu(da)?Launch(Cooperative)?Kernel.*",
    "from_chevrons": r"cudaLaunchKernel",
    "allocates": r"cuMem(Alloc.*|HostAlloc|HostRegister|Create)|cuda(Malloc.*|HostAlloc|HostRegister)",
    "reserves": r"cuMemAddressReserve",
    "frees": r"cuMemFree.*|cudaFree(Host|Async)?",
    "of_host_memory": r"cu(Mem|da)(AllocHost|MallocHost|HostAlloc|HostRegister|FreeHost)",
    "copies": r"cu(da)?Memcpy.*",
    "fills": r"cu(da)?Memset.*",
    "loads_code": r"cu(da)?(Module|Library)Load.*|cuLibraryGetModule",
    "cleans_up": r"cu(Module|Library)Unload|cuDevicePrimaryCtxRelease",
    "destroys": r"cu(da)?((Stream|Event|Graph|GraphExec|Ctx)Destroy|(Module|Library)Unload)",
    "needs_one_context": r"cu(da)?(Event(Record.*|ElapsedTime)|Launch(Cooperative)?Kernel.*)",
    "asks_context": r"cu(DevicePrimary)?CtxGet.*",
    "asks_pointer": r"cu(da)?PointerGetAttributes?",
    "asks_capture": r"cu(da)?Stream(IsCapturing|GetCaptureInfo)",
    "begins_capture": r"cu(da)?StreamBegin(Rec|C)apture.*",
    "ends_capture": r"cu(da)?StreamEndCapture.*",
    "takes_last_error": r"cudaGetLastError",
    "reads_last_error": r"cuda(Get|PeekAt)LastError",
    "names_error": r"cuGetError.*",
    "always_answers": r"cu(da)?(PointerGetAttributes?|GetExportTable|Profiler.*)|cuGet(ProcAddress|Error.*)"
    r"|cuMem(GetAddressRange|RetainAllocationHandle)|cudaGetDriverEntryPoint.*",
}

# Errors that healthy programs take as a call's answer.
ANSWERS = {
    "CUDA_ERROR_INVALID_CONTEXT": TRAITS["asks_context"],
    "CUDA_ERROR_CONTEXT_IS_DESTROYED": TRAITS["asks_context"],
    "CUDA_ERROR_NOT_INITIALIZED": TRAITS["asks_context"] + r"|cuDeviceGetCount",
    "CUDA_ERROR_NOT_FOUND": r"cu(da)?(Module|Library)Get.*",
    "CUDA_ERROR_PEER_ACCESS_NOT_ENABLED": r".*DisablePeerAccess",
    "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT": TRAITS["asks_capture"],
    "CUDA_ERROR_NOT_PERMITTED": r"cuMemCreate",
    "CUDA_ERROR_NOT_SUPPORTED": r"cuMemCreate",
    "CUDA_ERROR_INVALID_VALUE": r".*GetParamInfo|cu(da)?DeviceGetAttribute|.*HostGet(Flags|DevicePointer)",
    "CUDA_ERROR_INVALID_HANDLE": r"cu.*GetName",
}

# The major version of cudart that gave a name to a function with other parameters.
CHANGED_IN = {
    "12": r"cudaGraph(Instantiate|ExecUpdate)|cudaGetDriverEntryPoint",
    "13": r"cudaMem(Advise|PrefetchAsync|cpy(3D)?BatchAsync)"
    r"|cudaStream(GetCaptureInfo|UpdateCaptureDependencies)"
    r"|cudaGraph((Add|Remove|NodeGet)Dependencies|GetEdges|AddNode|NodeGetDependentNodes)",
}

# The Role enumeration of shim/interpose/api.h, by the name of a parameter that is a number or an address.
ROLES = {
    "device": r"device|dev|ordinal",
    "peer": r"peerDevice|peerDev",
    "bytes": r"bytesize|size|ByteCount|count|N",
    "destination": r"dptr|ptr|p|dst|dstHost",
    "device_destination": r"devPtr|dstDevice",
    "source": r"src|srcHost",
    "device_source": r"srcDevice",
}

# The Object enumeration of shim/driver/objects.h, by the type of a parameter.
OBJECTS = {
    "stream": r"CUstream|cudaStream_t",
    "event": r"CUevent|cudaEvent_t",
    "module": r"CUmodule",
    "library": r"CUlibrary|cudaLibrary_t",
    "kernel": r"CU(function|kernel)",
    "graph": r"CUgraph|cudaGraph_t",
    "executable": r"CUgraphExec|cudaGraphExec_t",
    "context": r"CUcontext",
    "ipc": r"CUipc(Mem|Event)Handle|cudaIpc(Mem|Event)Handle_t",
}


def matching(table: dict[str, str], base: str) -> list[str]:
    return [name for name, pattern in table.items() if re.fullmatch(pattern, base)]


def row(base: str) -> str:
    """The initialisers of an Entry's traits and answers."""
    traits = ", ".join(f"driver::Trait::{name}" for name in matching(TRAITS, base))
    return f"driver::traits({traits}), {{{', '.join(matching(ANSWERS, base))}}}"
