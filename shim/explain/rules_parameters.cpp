// What can be judged from one parameter alone.
#include <fmt/core.h>

#include "explain/rules.h"

namespace cudatrace::explain {
namespace {

struct Flags {
  std::string_view calls;
  std::uint64_t allowed;
  std::string_view fix;
};

constexpr auto kFlags = std::to_array<Flags>({
    {"Init GraphCreate StreamAddCallback DeviceEnablePeerAccess CtxEnablePeerAccess HostGetDevicePointer "
     "MemHostGetDevicePointer MemPrefetch MemCreate MemMap MemAddressReserve MemExportToShareableHandle "
     "MemPoolExportToShareableHandle",
     0, ""},
    {"StreamCreate StreamCreateWithFlags", 0x1, "Pass cudaStreamDefault or cudaStreamNonBlocking"},
    {"StreamCreateWithPriority", 0x1,
     "Pass cudaStreamDefault or cudaStreamNonBlocking, and the priority after it"},
    {"StreamWaitEvent", 0x1, "Pass 0 or cudaEventWaitExternal"},
    {"EventRecordWithFlags", 0x1, "Pass 0 or cudaEventRecordExternal"},
    {"EventCreate EventCreateWithFlags", 0x7,
     "Combine only cudaEventBlockingSync, cudaEventDisableTiming and cudaEventInterprocess"},
    {"HostAlloc MemHostAlloc", 0x7, "Combine only cudaHostAlloc* flags"},
    {"HostRegister MemHostRegister", 0xf, "Combine only cudaHostRegister* flags"},
    {"IpcOpenMemHandle", 0x1, "Pass cudaIpcMemLazyEnablePeerAccess"},
    {"SetDeviceFlags CtxCreate CtxSetFlags DevicePrimaryCtxSetFlags", 0xff, "Combine only cudaDevice* flags"},
    {"GraphInstantiate GraphInstantiateWithFlags", 0xf, "Combine only cudaGraphInstantiateFlag* flags"},
});

struct Range {
  std::string_view calls;
  const char* key;
  std::uint64_t least;
  std::uint64_t most;
  std::string_view fix;
};

constexpr auto kRanges = std::to_array<Range>({
    {"MallocManaged MemAllocManaged", "flags", 1, 2, "Pass cudaMemAttachGlobal or cudaMemAttachHost"},
    {"MemAdvise", "advice", 1, 6, "Pass a cudaMemoryAdvise"},
    {"StreamBeginCapture", "mode", 0, 2, "Pass a cudaStreamCaptureMode"},
    {"DeviceSetCacheConfig FuncSetCacheConfig", "cacheconfig", 0, 3, "Pass a cudaFuncCache"},
    {"CtxSetCacheConfig FuncSetCacheConfig KernelSetCacheConfig", "config", 0, 3, "Pass a CUfunc_cache"},
});

struct Needed {
  std::string_view calls;
  const char* key;
  std::string_view fix;
};

constexpr std::string_view kSkipIt = "Skip the call when the size is 0";
constexpr auto kNotZero = std::to_array<Needed>({
    {"MemAlloc MemAllocManaged", "bytesize", kSkipIt},
    {"MemAllocPitch", "widthinbytes", kSkipIt},
    {"MemAllocPitch", "height", kSkipIt},
    {"MemCreate", "size", kSkipIt},
    {"HostRegister MemHostRegister MemPrefetch MemAdvise MemAddressReserve MemMap", "bytes", kSkipIt},
    {"OccupancyMaxActiveBlocks*", "blocksize", "Pass the number of threads in a block"},
    {"LaunchHostFunc", "fn", "Pass the function to call"},
    {"StreamAddCallback", "callback", "Pass the function to call"},
});

// Their first parameter is where they store what they were called for.
constexpr std::string_view kWithResult =
    "Malloc* MemAlloc* HostAlloc MemHostAlloc StreamCreate* EventCreate* GraphCreate GraphInstantiate* "
    "GetDevice GetDeviceCount GetDeviceProperties DeviceGet DeviceGetCount DeviceGetAttribute DeviceGetLimit "
    "DeviceCanAccessPeer EventElapsedTime PointerGetAttributes FuncGetAttribute* ModuleLoad* "
    "ModuleGetFunction "
    "LibraryLoad* LibraryGetKernel CtxCreate CtxGetCurrent CtxGetDevice DevicePrimaryCtxRetain "
    "DriverGetVersion "
    "RuntimeGetVersion CreateTextureObject TexObjectCreate MemCreate MemAddressReserve MemPoolCreate "
    "IpcGet* IpcOpen* GetSymbol* OccupancyMaxActiveBlocks* HostGetDevicePointer";

}  // namespace

void check_parameters(const Rules& rules) {
  if (const Value result = rules["first"]; rules.is(kWithResult) && result.is(0)) {
    rules.blame(fmt::format("{} is null, but the result is to be stored there", result.name),
                "Pass the address of a variable, with &");
  }
  if (const Value pointer = rules["unreadable"]; pointer.known) {
    rules.require(false, pointer, "it must point to the host's memory",
                  "Pass the address of the filled-in struct or list");
  }
  for (const Flags& each : kFlags) {
    if (rules.is(each.calls)) rules.only_bits(rules["flags"], each.allowed, each.fix);
  }
  for (const Range& each : kRanges) {
    if (rules.is(each.calls)) rules.between(rules[each.key], each.least, each.most, each.fix);
  }
  for (const Needed& each : kNotZero) {
    if (rules.is(each.calls)) rules.not_zero(rules[each.key], each.fix);
  }
}

}  // namespace cudatrace::explain
