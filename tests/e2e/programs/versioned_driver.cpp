// A driver whose symbols have a version, which dlvsym needs. It passes its calls on to the simulated one.
#include <dlfcn.h>

#include "newer_calls.h"

namespace {

// Asks libc itself, so that cudatrace sees nothing of the inner call.
template <typename Function>
Function simulated(const char* name) {
  const auto find = reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym"));
  return reinterpret_cast<Function>(find(dlopen("libcuda.so.1", RTLD_NOW), name));
}

}  // namespace

CUresult cuTileRun(CUfunction function, CUstream stream, void** arguments) {
  return simulated<decltype(&cuTileRun)>("cuTileRun")(function, stream, arguments);
}

CUresult cuStreamRecord(CUstream stream) {
  return simulated<decltype(&cuStreamRecord)>("cuStreamRecord")(stream);
}
