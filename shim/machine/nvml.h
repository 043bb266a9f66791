// The little of NVML that cudatrace uses. The library comes with the driver and may be absent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cudatrace::machine {

struct GpuProcess {
  int pid = 0;       // in the host's numbering, which a container does not share
  std::string name;  // empty if unknown, and for another user's process
  std::uint64_t bytes = 0;
};

// Each value is missing where the GPU, the driver or a sandbox does not report it.
struct GpuHealth {
  std::optional<std::uint64_t> used_bytes;
  std::optional<unsigned> temperature;            // °C
  std::optional<std::uint64_t> corrected_errors;  // ECC, since the driver was loaded
  std::optional<std::uint64_t> uncorrected_errors;
  bool repair_pending = false;  // bad memory is to be retired or remapped at the next reset
  bool repair_failed = false;
  bool hardware_slowdown = false;  // heat or the power supply has cut the clocks
};

// A session with NVML, which counts its users, so the traced program's own session is not disturbed.
class Nvml {
 public:
  Nvml();
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // Why NVML cannot be used, or an empty string.
  const std::string& problem() const { return problem_; }
  std::string driver_release() const;
  // Those that hold memory, the largest first. `uuid` is "GPU-…".
  std::vector<GpuProcess> processes(const std::string& uuid) const;
  GpuHealth health(const std::string& uuid) const;

 private:
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const;
  void* device(const std::string& uuid) const;

  void* library_ = nullptr;
  std::string problem_;
};

}  // namespace cudatrace::machine
