#include "driver/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "base/guard.h"
#include "base/loaded.h"

namespace cudatrace::driver {
namespace {
constinit std::atomic<void*> library = nullptr;
}

void attach(void* handle) {
  library = handle;
  ++attachment;
}

bool attached() { return library != nullptr; }

void* symbol(const char* name) {
  if (!attached()) return nullptr;
  const Guard guard;
  void* address = dlsym(library, name);
  if (address == nullptr) dlerror();  // the traced program must not find our message there
  return address;
}

std::string path() { return path_at(symbol("cuInit")); }

int version() {
  int version = 0;
  return CT_DRIVER(cuDriverGetVersion)(&version) == CUDA_SUCCESS ? version : 0;
}

std::optional<int> device_attribute(CUdevice_attribute attribute, CUdevice device) {
  int value = 0;
  if (CT_DRIVER(cuDeviceGetAttribute)(&value, attribute, device) != CUDA_SUCCESS) return std::nullopt;
  return value;
}

std::string error_name(int code) {
  // By then the driver does not even name errors.
  if (code == CUDA_ERROR_DEINITIALIZED) return "CUDA_ERROR_DEINITIALIZED";
  const char* name = nullptr;
  CT_DRIVER(cuGetErrorName)(static_cast<CUresult>(code), &name);
  return name != nullptr ? name : fmt::format("error {}", code);
}

std::string error_text(int code) {
  const char* text = nullptr;
  CT_DRIVER(cuGetErrorString)(static_cast<CUresult>(code), &text);
  return text != nullptr ? text : "";
}

}  // namespace cudatrace::driver
