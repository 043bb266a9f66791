#include "checks/device_code.h"

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/loaded.h"
#include "base/per_process.h"
#include "checks/failure.h"
#include "checks/libraries.h"
#include "checks/refused_load.h"
#include "driver/errors.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

struct Judged {
  bool has_usable_code = false;
  FindingNumber warning = FindingNumber::none;
};

struct Verdicts {
  std::mutex mutex;
  std::set<int> devices;
  std::map<std::pair<int, std::string>, Judged> by_device_and_file;
  std::uint64_t load_generation = 0;
};

constinit PerProcess<Verdicts> verdicts;

// Returns whether the file has device code. Returns false if it was judged before.
bool judge(const std::string& path, const machine::Platform& platform) {
  const std::pair key(platform.gpu.ordinal, path);
  {
    const std::lock_guard lock(verdicts->mutex);
    if (!verdicts->by_device_and_file.emplace(key, Judged{}).second) return false;
  }
  machine::FileVerdict verdict = machine::check_file(path, platform);
  Judged judged{verdict.has_usable_code};
  if (verdict.warning) {
    verdict.warning->repeat_key = fmt::format("{} on {}.{}", path, platform.gpu.major, platform.gpu.minor);
    judged.warning = report::publish(*verdict.warning);
  }
  const std::lock_guard lock(verdicts->mutex);
  verdicts->by_device_and_file[key] = judged;
  return verdict.has_device_code;
}

Judged verdict_on(int device, const std::string& path) {
  const std::lock_guard lock(verdicts->mutex);
  const auto found = verdicts->by_device_and_file.find({device, path});
  return found != verdicts->by_device_and_file.end() ? found->second : Judged{};
}

}  // namespace

void check_loaded_files() {
  const std::uint64_t generation = load_generation();
  std::set<int> devices;
  {
    const std::lock_guard lock(verdicts->mutex);
    if (std::exchange(verdicts->load_generation, generation) == generation) return;
    devices = verdicts->devices;
  }
  std::vector<std::string> paths;
  for (LoadedFile& file : loaded_files()) paths.push_back(std::move(file.path));
  check_libraries(paths);
  for (const int device : devices) {
    const auto platform = state::platform_of(device);
    if (!platform) continue;
    for (const std::string& path : paths) {
      if (judge(path, *platform)) record_library(path);
    }
  }
}

void device_in_use(int ordinal) {
  {
    const std::lock_guard lock(verdicts->mutex);
    if (!verdicts->devices.insert(ordinal).second) return;
    verdicts->load_generation = 0;
  }
  check_loaded_files();
}

std::optional<Finding> check_device_code(const Failure& failure) {
  if (!driver::is_image_error(failure.code)) return std::nullopt;
  const int device = state::current_device();
  const auto platform = state::platform_of(device);
  if (!platform) return std::nullopt;
  device_in_use(device);

  machine::ImageFailure refused{.code = failure.code, .caller = failure.caller, .kernel = failure.kernel};
  if (failure.module) {
    refused.image = failure.module->facts();
    refused.file = failure.module->file();
  }
  // Libraries load images for every GPU, or ask after kernels, and drop what does not fit.
  const Judged holder = verdict_on(device, refused.file.empty() ? failure.caller : refused.file);
  const bool no_code = failure.code == CUDA_ERROR_NO_BINARY_FOR_GPU;
  const bool only_loads = failure.loads_module && no_code;
  if (only_loads && (holder.has_usable_code || failure.by_nvidia_library())) return routine_note(failure);
  if (only_loads && failure.caller_has_runtime && holder.warning != FindingNumber::none)
    return routine_note(failure);
  if (failure.by_nvidia_library() && !failure.launch && holder.has_usable_code) return routine_note(failure);

  Finding finding = machine::explain_image_failure(refused, *platform);
  const Finding call = failure.finding(finding.id, "", "");
  finding.call = call.call;
  finding.stack = call.stack;
  finding.launch = call.launch;
  finding.stack_label = call.stack_label;
  if (!finding.module.empty() && !refused.file.empty()) finding.repeat_key = refused.file;
  if (!failure.module && !finding.module.empty()) finding.repeat_key = finding.module;
  if (const FindingNumber warning = verdict_on(device, finding.module).warning;
      warning != FindingNumber::none) {
    finding.supersedes = {warning};
  }
  // cudart has no other image to try; a program that calls the driver may.
  const bool for_other_gpu = failure.loads_module && (no_code || finding.id == FindingId::arch_mismatch);
  if (!for_other_gpu || failure.caller_has_runtime || !failure.runtime_name.empty()) return finding;
  postpone_refusal(std::move(finding));
  return routine_note(failure);
}

}  // namespace cudatrace::checks
