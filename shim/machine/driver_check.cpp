#include "machine/driver_check.h"

#include <cstdlib>

#include <fmt/core.h>

#include "base/package.h"
#include "base/text.h"
#include "image/releases.h"
#include "machine/start_causes.h"

namespace cudatrace::machine {
namespace {

std::vector<Detail> list_facts(const StartFailure& failure, const MachineFacts& facts) {
  std::vector<Detail> rows = {
      {"libcuda", facts.loaded_driver ? describe(*facts.loaded_driver) : "not loaded"}};
  if (failure.driver_version != 0)
    rows.push_back({"supports", "CUDA " + format_cuda_version(failure.driver_version)});
  for (const DriverCopy& other : facts.other_drivers) rows.push_back({"also found", describe(other)});
  if (failure.runtime_version != 0) {
    rows.push_back({"runtime", fmt::format("CUDA {} in {}", format_cuda_version(failure.runtime_version),
                                           runtime_place(failure))});
  } else if (!failure.runtime_path.empty()) {
    rows.push_back({"runtime", "in " + runtime_place(failure)});
  }
  if (!facts.wsl)
    rows.push_back(
        {"module", facts.kernel_module.empty() ? "no nvidia kernel module is seen" : facts.kernel_module});
  rows.push_back({"devices", describe_device_files(facts)});
  if (facts.wsl) rows.push_back({"inside", "WSL"});
  if (facts.container != Container::none) rows.push_back({"inside", describe(facts.container)});
  if (facts.cuda_visible_devices)
    rows.push_back({"variables", "CUDA_VISIBLE_DEVICES=" + *facts.cuda_visible_devices});
  if (facts.nvidia_visible_devices)
    rows.push_back({"variables", "NVIDIA_VISIBLE_DEVICES=" + *facts.nvidia_visible_devices});
  return rows;
}

// A runtime unloads a driver that it refuses, often before anyone can ask it a thing. The file that
// the search comes to is that driver, unless it is no library at all, and its release tells its version.
void recall_refused_driver(StartFailure& failure) {
  const std::optional<FoundLibrary> found = find_library("libcuda.so.1", failure.runtime_path);
  if (!found || !image::Elf::open(found->path)) return;
  failure.driver_path = found->path;
  const long branch = std::strtol(version_in_name(found->path).c_str(), nullptr, 10);
  for (const image::Release& release : image::releases()) {
    if (release.driver_branch <= branch) failure.driver_version = release.version;
  }
}

}  // namespace

Finding explain_start_failure(const StartFailure& failure, const MachineFacts& facts) {
  const Cause cause = find_cause(failure, facts);
  const std::string code = failure.code == 0 ? "" : fmt::format(" (error {})", failure.code);
  return {.id = FindingId::driver_unavailable,
          .summary = fmt::format("CUDA cannot start{}: {}", code, cause.summary),
          .fix = cause.fix,
          .module = failure.runtime_path,
          .details = list_facts(failure, facts),
          // Each library's own runtime meets the same cause.
          .repeat_key = cause.summary};
}

Finding explain_start_failure(const StartFailure& failure) {
  StartFailure named = failure;
  if (named.driver_path.empty()) recall_refused_driver(named);
  if (named.runtime_package.empty() && !named.runtime_path.empty()) {
    if (const auto package = owning_package(named.runtime_path)) {
      named.runtime_package = fmt::format("{} {}", package->name, package->version);
    }
  }
  return explain_start_failure(named, gather_facts(named.driver_path, named.runtime_path));
}

}  // namespace cudatrace::machine
