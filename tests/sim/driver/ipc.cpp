// Handles for other processes. Opening one never succeeds here.
#include <cstring>

#include <unistd.h>

#include "memory.h"

using namespace sim;

namespace {

struct Export {
  std::int64_t pid;
  CUdeviceptr address;
};

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return call([&] {
    require(is_mapped(healthy_context(), address, 1));
    const Export exported{getpid(), address};
    *handle = {};
    std::memcpy(handle->reserved, &exported, sizeof exported);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr*, CUipcMemHandle handle, unsigned) {
  return call([&] {
    Export exported{};
    std::memcpy(&exported, handle.reserved, sizeof exported);
    require(false, exported.pid == getpid() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr) {
  return call([] { return CUDA_ERROR_INVALID_VALUE; });
}
