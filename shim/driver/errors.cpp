#include "driver/errors.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cudatrace::driver {
namespace {

constexpr std::string_view kCheckMachine =
    "Run `cudatrace doctor`, and look for Xid messages in the kernel log";

constexpr std::array kFaults = std::to_array<Fault>({
    {700, Blame::kernel_or_copy, "accessed an illegal address"},
    {702, Blame::kernel_or_copy, "ran past the display watchdog's time limit",
     "Use a GPU that drives no display, or shorten the work"},
    {710, Blame::kernel, "failed an assertion"},
    {714, Blame::kernel, "overflowed or corrupted its call stack"},
    {715, Blame::kernel, "ran an illegal instruction"},
    {716, Blame::kernel, "accessed a misaligned address"},
    {717, Blame::kernel, "used an address of the wrong memory space"},
    {718, Blame::kernel, "jumped to an invalid address"},
    {719, Blame::kernel_or_copy, "trapped or failed"},
    {721, Blame::kernel, "ended without freeing its tensor memory",
     "Pair each tcgen05.alloc in the kernel with a tcgen05.dealloc"},
    {214, Blame::machine, "met an uncorrectable ECC error", kCheckMachine},
    {220, Blame::machine, "met an uncorrectable NVLink error", kCheckMachine},
    {226, Blame::machine, "met a contained hardware error, often an access to a lost peer", kCheckMachine},
    {810, Blame::machine, "was ended by the MPS server", "Read the MPS server's log"},
    {911, Blame::machine, "met an error of an external device", kCheckMachine},
});

constexpr auto kOldRuntimeErrors = std::to_array<std::pair<std::string_view, int>>({
    {"cudaErrorInvalidValue", 1},
    {"cudaErrorMemoryAllocation", 2},
    {"cudaErrorInitializationError", 3},
    {"cudaErrorCudartUnloading", 4},
    {"cudaErrorInvalidConfiguration", kInvalidConfiguration},
    {"cudaErrorInvalidDevicePointer", kInvalidDevicePointer},
    {"cudaErrorInsufficientDriver", kInsufficientDriver},
    {"cudaErrorInvalidDeviceFunction", kInvalidDeviceFunction},
    {"cudaErrorNoDevice", 100},
    {"cudaErrorInvalidDevice", 101},
    {"cudaErrorInvalidKernelImage", 200},
    {"cudaErrorNoKernelImageForDevice", 209},
    {"cudaErrorECCUncorrectable", 214},
    {"cudaErrorInvalidPtx", 218},
    {"cudaErrorNotReady", 600},
    {"cudaErrorIllegalAddress", 700},
    {"cudaErrorLaunchOutOfResources", 701},
    {"cudaErrorLaunchTimeout", 702},
    {"cudaErrorPeerAccessAlreadyEnabled", 704},
    {"cudaErrorAssert", 710},
    {"cudaErrorHardwareStackError", 714},
    {"cudaErrorIllegalInstruction", 715},
    {"cudaErrorMisalignedAddress", 716},
    {"cudaErrorInvalidAddressSpace", 717},
    {"cudaErrorInvalidPc", 718},
    {"cudaErrorLaunchFailure", 719},
    {"cudaErrorUnknown", 999},
});

}  // namespace

const Fault* find_fault(int code) {
  const auto* found = std::ranges::find(kFaults, code, &Fault::code);
  return found != kFaults.end() ? found : nullptr;
}

bool is_capture_error(int code) { return code >= 900 && code <= 908; }

bool is_image_error(int code) {
  constexpr std::array kCodes = {kInvalidDeviceFunction, 200, 209, 218, 221, 222, 223, kLoaderTooOld, 300};
  return std::ranges::find(kCodes, code) != kCodes.end();
}

int modern_code(std::string_view runtime_error_name) {
  for (const auto& [name, code] : kOldRuntimeErrors) {
    if (name == runtime_error_name) return code;
  }
  return -1;
}

}  // namespace cudatrace::driver
