#include "state/loaded_functions.h"

#include <map>
#include <mutex>

#include "base/options.h"
#include "base/per_process.h"
#include "driver/driver.h"
#include "state/startup.h"

namespace cudatrace::state {
namespace {

struct Loaded {
  std::mutex mutex;
  std::map<std::pair<const Kernel*, int>, CUfunction> functions;  // by kernel and GPU
};

constinit PerProcess<Loaded> loaded;

}  // namespace

void note_loaded(const Kernel& kernel, CUfunction handle) {
  if (options().snapshot.empty()) return;
  if (kind_of(handle) == HandleKind::kernel &&
      CT_DRIVER(cuKernelGetFunction)(&handle, reinterpret_cast<CUkernel>(handle)) != CUDA_SUCCESS)
    return;
  const int device = current_device();
  const std::lock_guard lock(loaded->mutex);
  loaded->functions[{&kernel, device}] = handle;
}

CUfunction loaded_function(const Kernel& kernel, int device) {
  const std::lock_guard lock(loaded->mutex);
  const auto found = loaded->functions.find({&kernel, device});
  return found != loaded->functions.end() ? found->second : nullptr;
}

}  // namespace cudatrace::state
