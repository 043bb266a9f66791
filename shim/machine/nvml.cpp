#include "machine/nvml.h"

#include <algorithm>
#include <array>

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/guard.h"

namespace cudatrace::machine {
namespace {

constexpr int kSuccess = 0;
constexpr int kDriverNotLoaded = 9;
constexpr int kFunctionNotFound = 13;
constexpr int kReleaseMismatch = 18;
constexpr std::uint64_t kNotAvailable = UINT64_MAX;

// The first version of each structure, which every driver still serves under the plain function name.
struct ProcessInfo {
  unsigned pid;
  std::uint64_t bytes;
};

struct MemoryInfo {
  std::uint64_t total;
  std::uint64_t free;
  std::uint64_t used;
};

// What someone else runs is not for this user's logs and bug reports.
std::string name_if_own(int pid) {
  const std::string folder = fmt::format("/proc/{}", pid);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() ? read_line(folder + "/comm") : "";
}

}  // namespace

template <typename... Arguments>
int Nvml::call(const char* name, Arguments... arguments) const {
  if (!problem_.empty()) return kFunctionNotFound;
  const Guard guard;
  void* address = dlsym(library_, name);
  if (address != nullptr) return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  dlerror();  // the traced program must not find our message there
  return kFunctionNotFound;
}

Nvml::Nvml() {
  const Guard guard;
  library_ = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library_ == nullptr) {
    dlerror();
    problem_ = "libnvidia-ml.so.1 was not found";
    return;
  }
  const int result = call("nvmlInit_v2");
  if (result == kDriverNotLoaded) {
    problem_ = "it cannot reach the kernel module";
  } else if (result == kReleaseMismatch) {
    problem_ = "it is of another release than the kernel module";
  } else if (result != kSuccess) {
    problem_ = fmt::format("it failed to start with error {}", result);
  }
}

Nvml::~Nvml() { call("nvmlShutdown"); }

void* Nvml::device(const std::string& uuid) const {
  void* device = nullptr;
  return call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device) == kSuccess ? device : nullptr;
}

std::string Nvml::driver_release() const {
  std::array<char, 96> text{};
  call("nvmlSystemGetDriverVersion", text.data(), static_cast<unsigned>(text.size() - 1));
  return text.data();
}

std::vector<GpuProcess> Nvml::processes(const std::string& uuid) const {
  void* gpu = device(uuid);
  if (gpu == nullptr) return {};
  std::vector<GpuProcess> processes;
  for (const char* query :
       {"nvmlDeviceGetComputeRunningProcesses", "nvmlDeviceGetGraphicsRunningProcesses"}) {
    unsigned count = 1024;
    std::vector<ProcessInfo> listed(count);
    if (call(query, gpu, &count, listed.data()) != kSuccess) continue;
    listed.resize(std::min<std::size_t>(count, listed.size()));
    for (const ProcessInfo& each : listed) {
      const int pid = static_cast<int>(each.pid);
      if (std::ranges::any_of(processes, [&](const auto& seen) { return seen.pid == pid; })) continue;
      processes.push_back(
          {.pid = pid, .name = name_if_own(pid), .bytes = each.bytes == kNotAvailable ? 0 : each.bytes});
    }
  }
  std::ranges::stable_sort(processes, [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  return processes;
}

GpuHealth Nvml::health(const std::string& uuid) const {
  constexpr int kCorrected = 0;
  constexpr int kUncorrected = 1;
  constexpr int kSinceDriverLoad = 0;
  constexpr int kCoreSensor = 0;
  constexpr std::uint64_t kThermalOrPowerBrake = 0x40 | 0x80;

  GpuHealth health;
  void* gpu = device(uuid);
  if (gpu == nullptr) return health;
  if (MemoryInfo memory{}; call("nvmlDeviceGetMemoryInfo", gpu, &memory) == kSuccess)
    health.used_bytes = memory.used;
  if (unsigned degrees = 0; call("nvmlDeviceGetTemperature", gpu, kCoreSensor, &degrees) == kSuccess) {
    health.temperature = degrees;
  }
  const auto errors = [&](int kind) -> std::optional<std::uint64_t> {
    std::uint64_t count = 0;
    if (call("nvmlDeviceGetTotalEccErrors", gpu, kind, kSinceDriverLoad, &count) != kSuccess)
      return std::nullopt;
    return count;
  };
  health.corrected_errors = errors(kCorrected);
  health.uncorrected_errors = errors(kUncorrected);

  // Ampere and later remap rows; older GPUs retire pages.
  unsigned rows = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (call("nvmlDeviceGetRemappedRows", gpu, &rows, &rows, &pending, &failed) != kSuccess) {
    call("nvmlDeviceGetRetiredPagesPendingStatus", gpu, &pending);
  }
  health.repair_pending = pending != 0;
  health.repair_failed = failed != 0;

  std::uint64_t reasons = 0;
  call("nvmlDeviceGetCurrentClocksThrottleReasons", gpu, &reasons);
  health.hardware_slowdown = (reasons & kThermalOrPowerBrake) != 0;
  return health;
}

}  // namespace cudatrace::machine
