// The part of state/modules.h that follows nvcc's start-up code.
#include <mutex>
#include <unordered_map>

#include "base/per_process.h"
#include "state/modules.h"

namespace cudatrace::state {
namespace {

// PyTorch registers tens of thousands of kernels at import, and a lookup follows only a failure.
struct Fatbin {
  const void* wrapper = nullptr;
  std::vector<std::pair<const void*, const char*>> kernels;
};

struct Fatbins {
  std::mutex mutex;
  std::unordered_map<const void*, Fatbin> by_handle;
};

constinit PerProcess<Fatbins> fatbins;

}  // namespace

void register_fatbin(const void* handle, const void* wrapper) {
  const std::lock_guard lock(fatbins->mutex);
  fatbins->by_handle[handle] = {wrapper};
}

void register_kernel(const void* handle, const void* host_function, const char* mangled_name) {
  const std::lock_guard lock(fatbins->mutex);
  fatbins->by_handle[handle].kernels.emplace_back(host_function, mangled_name);
}

void unregister_fatbin(const void* handle) {
  const std::lock_guard lock(fatbins->mutex);
  fatbins->by_handle.erase(handle);
}

std::optional<RegisteredKernel> find_registered(const void* host_function) {
  const std::lock_guard lock(fatbins->mutex);
  for (const auto& [handle, fatbin] : fatbins->by_handle) {
    for (const auto& [function, name] : fatbin.kernels) {
      if (function != host_function) continue;
      return RegisteredKernel{stack::demangle(name),
                              std::make_shared<Module>(Module{fatbin.wrapper, function})};
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace::state
