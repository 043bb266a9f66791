"""The calls that have hooks, in groups, and the typed view through which a hook reads their arguments.

A field is `name`, or `name=a|b` where the headers call it otherwise; a and b name a parameter or its type.
After that, `?` says that some of the calls lack it, and `@pattern` that only those calls have it. `: type`
is for where their types differ. A leading `mutable` lets a hook replace it. Patterns match whole base names.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class View:
    name: str
    fields: list[str]
    groups: dict[str, str]  # each is a C++ type, and takes one hook


def view(name: str, fields: str, calls: str = "", **groups: str) -> View:
    """`calls` makes the view its own group. Else each keyword adds to the view's name to make one."""
    named = {name + suffix: pattern for suffix, pattern in groups.items()}
    return View(name, fields.split(", ") if fields else [], named or {name: calls})


VIEWS = [
    # Looking functions up.
    view("Lookup", "symbol, function=pfn|funcPtr, version=cudaVersion?: int",
         InDriver="cuGetProcAddress", InRuntime="cudaGetDriverEntryPoint.*"),
    view("ExportTable", "id=CUuuid", "cuGetExportTable"),
    view("ContextGetter", "", "cuCtxGet(Current|Device|Id)|cuDevicePrimaryCtxGetState"),
    # Contexts.
    view("Init", "", "cuInit"),
    view("NewContext", "made=pctx", Retained="cuDevicePrimaryCtxRetain", Created="cuCtxCreate"),
    view("NewGreenContext", "made=phCtx", "cuGreenCtxCreate"),
    view("EndPrimary", "device=dev", Release="cuDevicePrimaryCtxRelease", Reset="cuDevicePrimaryCtxReset"),
    view("EndContext", "context=ctx", "cuCtxDestroy"),
    view("EndGreenContext", "context=hCtx", "cuGreenCtxDestroy"),
    view("EnablePeer", "peer=peerContext", "cuCtxEnablePeerAccess"),
    # Handles.
    view("NewStream", "made=phStream", "cu(GreenCtx)?StreamCreate.*"),
    view("NewEvent", "made=phEvent, flags=Flags|flags", "cuEventCreate.*"),
    view("NewGraph", "made=phGraph", "cuGraph(Create|ChildGraphNodeGetGraph)"),
    view("ExportMemory", "made=pHandle, address=dptr", "cuIpcGetMemHandle"),
    view("ExportEvent", "made=pHandle, event", "cuIpcGetEventHandle"),
    # Code.
    view("Load", "made=module|library: void**, library?, image=image|fatCubin|code?, path=fname|fileName?",
         Image="cuModuleLoad(Data.*|FatBinary)|cuLibraryLoadData", File="cuModuleLoad|cuLibraryLoadFromFile"),
    view("Unload", "module=hmod|library: void*", "cu(Module|Library)Unload"),
    view("LinkData", "type, data", "cuLinkAddData"),
    view("Link", "", "cuLink(AddFile|Complete)"),
    view("Find", "made=hfunc|pKernel|pMod: void**, module=hmod|library: void*, name?",
         Function="cuModuleGetFunction", Kernel="cuLibraryGetKernel", Module="cuLibraryGetModule"),
    view("FindAll", "made=functions|kernels: void**, count=numFunctions|numKernels, module=mod?, "
         "library=lib?", "cu(ModuleEnumerateFunctions|LibraryEnumerateKernels)"),
    view("FunctionOfKernel", "made=pFunc, kernel", "cuKernelGetFunction"),
    view("Attribute", "function=hfunc|kernel: CUfunction, attribute=attrib, value=value|val?",
         "cu(Func|Kernel)[GS]etAttribute"),
    view("HostFunction", "function=func|entryFuncAddr, attribute=cudaFuncAttribute?, value?",
         "cudaGetKernel|cudaFuncGetAttributes|cudaFuncSetAttribute"),
    view("NameError", "error", "cuGetError(Name|String)"),
    view("RegisterFatbin", "wrapper=fatCubin", "__cudaRegisterFatBinary"),
    view("RegisterKernel", "handle, function=hostFun, name=deviceName", "__cudaRegisterFunction"),
    view("UnregisterFatbin", "handle", "__cudaUnregisterFatBinary"),
    # Memory.
    view("Allocate", "made=dptr|pp: std::uint64_t*, mutable bytes=bytesize: std::size_t, pool?",
         Device="cuMemAlloc", Managed="cuMemAllocManaged", Pinned="cuMem(AllocHost|HostAlloc)",
         Pooled="cuMemAlloc(FromPool)?Async"),
    view("AllocatePitch", "made=dptr, pitch=pPitch, width=WidthInBytes, mutable height=Height",
         "cuMemAllocPitch"),
    view("Map", "address=p|ptr: std::uint64_t, bytes=bytesize|size",
         Host="cuMemHostRegister", Device="cuMemMap"),
    view("CreateMemory", "made=handle, bytes=size, properties=prop", "cuMemCreate"),
    view("ReleaseMemory", "handle", "cuMemRelease"),
    view("SetLimit", "limit, value", "cuCtxSetLimit"),
    view("CreateTexture", "", "cu(Tex|Surf)ObjectCreate"),
    view("CreatePool", "made=pool, properties=poolProps", "cuMemPoolCreate"),
    view("DestroyPool", "pool", "cuMemPoolDestroy"),
    view("Reserve", "made=ptr, bytes=size", "cuMemAddressReserve"),
    view("Unreserve", "address=ptr", "cuMemAddressFree"),
    view("CreateArray", "made=pHandle, shape=pAllocateArray: const void*", Flat="cuArrayCreate",
         Deep="cuArray3DCreate"),
    view("DestroyArray", "array=hArray", "cuArrayDestroy"),
    view("Import", "made=pdptr, handle", "cuIpcOpenMemHandle"),
    view("Free", "mutable address=dptr|p|ptr: std::uint64_t, bytes=size?", Device="cuMemFree(Async)?",
         Imported="cuIpcCloseMemHandle", Other="cuMem(FreeHost|HostUnregister|Unmap)"),
    view("AddressRange", "base=pbase, bytes=psize, mutable address=dptr", "cuMemGetAddressRange"),
    view("PointerAttribute", "value=data, attribute, mutable address=ptr", "cuPointerGetAttribute"),
    view("PointerAttributes", "count=numAttributes, attributes, values=data, mutable address=ptr",
         "cuPointerGetAttributes"),
    view("SetPointerAttribute", "mutable address=ptr", "cuPointerSetAttribute"),
    view("RetainMemory", "mutable address=addr: std::uint64_t", "cuMemRetainAllocationHandle"),
    view("MemoryInfo", "available=free", "cuMemGetInfo"),
    view("SetAccess", "list=CUmemAccessDesc, count", "cuMem(Pool)?SetAccess"),
    # Work.
    view("Launch", "function=f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, "
         "sharedMemBytes, stream=hStream, parameters=kernelParams, extra?", "cuLaunch(Cooperative)?Kernel"),
    view("ConfiguredLaunch", "config, function=f, parameters=kernelParams, extra", "cuLaunchKernelEx"),
    view("OldLaunch", "function=f", "cuLaunch(Grid(Async)?)?"),
    view("LaunchOnMany", "", "cuLaunchCooperativeKernelMultiDevice"),
    view("RuntimeLaunch", "function=func?, kernel?: CUfunction, grid=gridDim: Dimensions, "
         "block=blockDim: Dimensions, shared_bytes=sharedMem", "cudaLaunch(Cooperative)?Kernel"),
    view("RuntimeConfiguredLaunch", "config, function=func", "cudaLaunchKernelExC"),
    view("Copy", "to=dst|dstDevice|dstHost?: std::uint64_t, from=src|srcDevice|srcHost?: std::uint64_t, "
         "bytes=ByteCount|size?: std::size_t, rows=CUDA_MEMCPY2D?, box=CUDA_MEMCPY3D?, "
         "peer_box=CUDA_MEMCPY3D_PEER?",
         Linear="cuMemcpy(DtoD)?Async", ToHost="cuMemcpyDtoH",
         Other="cuMemcpy(?!(DtoD)?Async$|DtoH$).*|cuFabricCpyBatchAsync|cuMemBatchDecompressAsync"),
    view("Fill", "to=dstDevice, count=N?, byte=uc?, half=us?, pitch=dstPitch?, width=Width?, height=Height?",
         Bytes="cuMemsetD8Async", Other="cuMemset(?!D8Async).*"),
    view("WriteValue", "", "cuStreamWriteValue.*"),
    view("Hold", "",
         "cuStream(BatchMemOp|WaitValue.*|AddCallback)|cuLaunchHostFunc|cuWaitExternalSemaphoresAsync"),
    # Order.
    view("Stream", "", Sync="cuStreamSynchronize", Destroy="cuStreamDestroy"),
    view("ContextSync", "context=ctx?", "cuCtxSynchronize"),
    view("Event", "event=CUevent|cudaEvent_t: CUevent, flags?", Sync="cuEventSynchronize",
         Query="cu(da)?EventQuery", Record="cuEventRecord.*", Wait="cuStreamWaitEvent",
         Destroy="cuEventDestroy", Shared="cu(Green)?CtxRecordEvent"),
    view("Timing", "", "cu(da)?EventElapsedTime"),
    view("OpenEvent", "made=phEvent", "cuIpcOpenEventHandle"),
    view("Capture", "mode?, made=phGraph?", Begin="cuStreamBegin(Capture|(C|Rec)aptureToGraph)",
         End="cuStreamEndCapture", BeginGraphics="cuStreamBeginCaptureToCig",
         EndGraphics="cuStreamEndCaptureToCig"),
    # Graphs.
    view("Node", "made=phGraphNode?, executable=hGraphExec?, mutable node=hNode?, mutable child=childGraph?, "
         "mutable general=CUgraphNodeParams?, kernel=CUDA_KERNEL_NODE_PARAMS?, "
         "old_kernel=CUDA_KERNEL_NODE_PARAMS_v1?, recorded=event@.*EventRecordNode.*",
         Add="cuGraphAdd.*Node", Edit="cuGraph((Kernel|Memcpy|Memset)?NodeSetParams|EventRecordNodeSetEvent)",
         EditExecutable="cuGraphExec.*NodeSet.*", Enabling="cuGraphNode[GS]etEnabled"),
    view("Clone", "made=phGraphClone, original=originalGraph", "cuGraphClone"),
    view("DestroyGraph", "graph=hGraph", "cuGraphDestroy"),
    view("Instantiate", "made=phGraphExec, mutable graph=hGraph, flags?, parameters=instantiateParams?",
         "cuGraphInstantiate.*"),
    view("Update", "executable=hGraphExec, mutable graph=hGraph, error_node=hErrorNode_out?, "
         "outcome=resultInfo?", "cuGraphExecUpdate"),
    view("Executable", "executable=hGraphExec", Launch="cuGraphLaunch", Destroy="cuGraphExecDestroy"),
]  # fmt: skip
