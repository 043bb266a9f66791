// Looks at the loaded files before anything fails: their device code, their clashes, and the log's list of
// them.
#include "diagnose/loaded_files.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/loaded.h"
#include "base/package.h"
#include "base/per_process.h"
#include "diagnose/diagnose.h"
#include "machine/cuda_library.h"
#include "machine/library_check.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::diagnose {
namespace {

struct Files {
  std::mutex mutex;
  std::set<int> devices;
  std::map<std::pair<int, std::string>, Judged> by_device_and_path;
  std::set<std::string> recorded;
  std::set<std::string> conflicts;
  std::vector<Conflict> warnings;
  std::uint64_t load_generation = 0;
};

constinit PerProcess<Files> files;

bool is_new(std::set<std::string>& seen, const std::string& key) {
  const std::lock_guard lock(files->mutex);
  return seen.insert(key).second;
}

void record_library(const std::string& path) {
  // Finding the package takes time, and only the JSON has the list.
  if (!report::wants_notes() || !is_new(files->recorded, path)) return;
  const Package package = owning_package(path).value_or(Package{});
  report::record_library(path, package.name, package.version);
  if (machine::library_stem(path) != "libcudart") return;
  // cudaRuntimeGetVersion could initialise CUDA, or set the program's last error.
  int major = 0;
  int minor = 0;
  std::sscanf(machine::library_release(path).c_str(), "%d.%d", &major, &minor);
  report::record_runtime(path, major * 1000 + minor * 10);
}

void judge(const std::string& path, const machine::Platform& platform) {
  const std::pair key(platform.gpu.ordinal, path);
  {
    const std::lock_guard lock(files->mutex);
    if (!files->by_device_and_path.emplace(key, Judged{}).second) return;
  }
  machine::FileVerdict verdict = machine::check_file(path, platform);
  Judged result{verdict.has_usable_code};
  if (verdict.warning) {
    verdict.warning->repeat_key = fmt::format("{} on {}.{}", path, platform.gpu.major, platform.gpu.minor);
    result.warning = report::publish(*verdict.warning);
  }
  if (verdict.has_device_code) record_library(path);
  const std::lock_guard lock(files->mutex);
  files->by_device_and_path[key] = result;
}

}  // namespace

Judged judged(int device, const std::string& path) {
  const std::lock_guard lock(files->mutex);
  const auto found = files->by_device_and_path.find({device, path});
  return found != files->by_device_and_path.end() ? found->second : Judged{};
}

void check_loaded_files() {
  const std::uint64_t generation = load_generation();
  std::set<int> devices;
  {
    const std::lock_guard lock(files->mutex);
    if (std::exchange(files->load_generation, generation) == generation) return;
    devices = files->devices;
  }
  std::vector<std::string> paths;
  for (LoadedFile& file : loaded_files()) paths.push_back(std::move(file.path));
  for (const std::string& path : paths) {
    if (machine::is_cuda_library(path)) record_library(path);
  }
  for (const Finding& conflict : machine::find_conflicts(paths)) {
    if (!is_new(files->conflicts, conflict.repeat_key)) continue;
    const FindingNumber number = report::publish(conflict);
    const std::lock_guard lock(files->mutex);
    if (conflict.severity == Severity::warning) files->warnings.push_back({conflict, number});
  }
  for (const int device : devices) {
    const auto platform = state::platform_of(device);
    for (std::size_t i = 0; platform && i < paths.size(); ++i) judge(paths[i], *platform);
  }
}

// Its rows name both files.
std::optional<Conflict> conflict_of(const std::string& path) {
  check_loaded_files();
  const std::lock_guard lock(files->mutex);
  for (const Conflict& each : files->warnings) {
    if (std::ranges::any_of(each.finding.details,
                            [&](const Detail& row) { return row.text.starts_with(path); }))
      return each;
  }
  return std::nullopt;
}

void device_in_use(int ordinal) {
  {
    const std::lock_guard lock(files->mutex);
    if (!files->devices.insert(ordinal).second) return;
    files->load_generation = 0;
  }
  check_loaded_files();
}

void add_other_code(evidence::Refusal& refusal) {
  device_in_use(refusal.device);
  const std::string file = refusal.module ? refusal.module->file() : "";
  const Judged holder = judged(refusal.device, file.empty() ? refusal.caller : file);
  // cudart loads all of a file's images, and the warning about that file has said what matters.
  refusal.other_code_fits =
      holder.has_usable_code || (refusal.has(driver::Trait::loads_code) && refusal.caller_has_runtime &&
                                 holder.warning != FindingNumber::none);
}

}  // namespace cudatrace::diagnose
