#include "facts.h"

#include <cstdlib>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "machine/driver_check.h"
#include "machine/library_check.h"
#include "machine/nvml.h"
#include "report/process.h"

namespace cudatrace::doctor {
namespace {

std::string describe_system(const machine::MachineFacts& facts) {
  std::vector<std::string> parts = {report::describe_system()};
  if (facts.wsl) parts.emplace_back("under WSL");
  if (facts.container != machine::Container::none)
    parts.push_back("in " + machine::describe(facts.container));
  return join(parts, ", ");
}

void add_driver(const Inventory& inventory, const machine::MachineFacts& facts, Rows& rows) {
  std::vector<std::string> parts;
  if (!facts.kernel_module.empty()) parts.push_back("kernel module " + facts.kernel_module);
  if (facts.kernel_module.empty() && !facts.wsl) parts.emplace_back("no kernel module seen");
  if (inventory.driver_version != 0)
    parts.push_back("supports CUDA " + format_cuda_version(inventory.driver_version));
  if (!parts.empty()) rows.push_back({"driver", Status::info, join(parts, ", ")});
  if (facts.loaded_driver) rows.push_back({"libcuda", Status::info, describe(*facts.loaded_driver)});
  for (const machine::DriverCopy& other : facts.other_drivers) {
    rows.push_back({"libcuda", Status::info, "also " + describe(other)});
  }
  if (inventory.gpus.empty()) rows.push_back({"devices", Status::info, describe_device_files(facts)});
}

// The toolkit that a program gets unless it brings its own.
void add_libraries(const Inventory& inventory, Rows& rows) {
  const machine::LibrarySearch search = machine::LibrarySearch::of_this_process();
  for (const machine::FoundLibrary& runtime : search.find_all("libcudart.so.*", "")) {
    Row row{"runtime", Status::info, fmt::format("{}, through {}", file_name(runtime.path), runtime.through)};
    const long major = std::strtol(machine::version_in_name(runtime.path).c_str(), nullptr, 10);
    if (inventory.driver_version != 0 && major > inventory.driver_version / 1000) {
      row.status = Status::warning;
      row.fix =
          "It is too new for the driver, so programs that use it fail with error 35. Update the driver.";
    }
    rows.push_back(row);
  }
  std::vector<std::string> paths;
  for (const char* pattern : {"libcublas*.so.*", "libcudnn*.so.*"}) {
    for (const machine::FoundLibrary& each : search.find_all(pattern, "")) paths.push_back(each.path);
  }
  for (const Finding& conflict : machine::find_conflicts(paths, search)) {
    if (conflict.severity == Severity::note) continue;
    rows.push_back({"libraries", Status::warning, "on the search path, " + conflict.summary, conflict.fix});
  }
}

void add_variables(Rows& rows) {
  std::vector<std::string> settings;
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_MODULE_LOADING", "CUDA_LAUNCH_BLOCKING",
        "CUDA_CACHE_DISABLE", "NVIDIA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD"}) {
    if (const char* value = std::getenv(name)) settings.push_back(fmt::format("{}={}", name, value));
  }
  for (const std::string& setting : settings) rows.push_back({"variables", Status::info, setting});
  for (const char* name : kJitVariables) {
    const char* value = std::getenv(name);
    if (value == nullptr || std::strtol(value, nullptr, 10) == 0) continue;
    rows.push_back(
        {"variables", Status::warning,
         fmt::format("{}={} makes the driver ignore {}", name, value,
                     contains(name, "FORCE") ? "machine code" : "PTX"),
         "Unset it, or programs that have nothing else for this GPU fail. The checks run without it."});
  }
}

Row state_row(const Gpu& gpu, const machine::GpuHealth& health) {
  Row row{"state"};
  std::vector<std::string> parts;
  if (health.used_bytes) {
    parts.push_back(format_bytes(*health.used_bytes) + " in use");
    row.values["used_bytes"] = *health.used_bytes;
  }
  if (health.temperature) {
    parts.push_back(fmt::format("{} C", *health.temperature));
    row.values["temperature"] = *health.temperature;
  }
  if (gpu.compute_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS)
    parts.emplace_back("admits one process at a time");
  if (gpu.compute_mode == CU_COMPUTEMODE_PROHIBITED) parts.emplace_back("its compute mode admits no process");
  if (gpu.limits_kernel_time) parts.emplace_back("a display's watchdog ends kernels that run for seconds");
  if (health.hardware_slowdown) {
    parts.emplace_back("slowed down by heat or by its power supply");
    row.status = Status::warning;
    row.fix = "Check the GPU's cooling and power cables.";
  }
  row.detail = parts.empty() ? "not reported" : join(parts, ", ");
  return row;
}

Row ecc_row(const machine::GpuHealth& health) {
  Row row{"ecc", Status::info, "off, or not reported"};
  if (health.corrected_errors && health.uncorrected_errors) {
    row.detail =
        fmt::format("{} corrected and {} uncorrected errors since the driver was loaded",
                    format_count(*health.corrected_errors), format_count(*health.uncorrected_errors));
    row.values = {{"corrected", *health.corrected_errors}, {"uncorrected", *health.uncorrected_errors}};
  }
  if (health.repair_pending) row.detail += "; bad memory awaits repair";
  if (health.repair_pending || health.uncorrected_errors.value_or(0) > 0) {
    row.status = Status::warning;
    row.fix = "Reset the GPU or reboot, which takes the bad memory out of use.";
  }
  if (health.repair_failed) {
    row.detail += "; bad memory could not be repaired";
    row.status = Status::failed;
    row.fix = "Take the GPU out of service and have it replaced.";
  }
  return row;
}

Row processes_row(const std::vector<machine::GpuProcess>& processes) {
  constexpr std::size_t kShown = 3;
  std::vector<std::string> parts;
  for (const machine::GpuProcess& process : processes) {
    if (parts.size() == kShown) break;
    parts.push_back(fmt::format("pid {}{}{}", process.pid, process.name.empty() ? "" : " " + process.name,
                                process.bytes == 0 ? "" : fmt::format(" ({})", format_bytes(process.bytes))));
  }
  if (processes.size() > kShown) parts.push_back(fmt::format("{} more", processes.size() - kShown));
  return {.name = "processes",
          .detail = parts.empty() ? "none seen" : join(parts, ", "),
          .values = {{"count", processes.size()}}};
}

}  // namespace

Rows machine_rows(const Inventory& inventory, bool driver_answered) {
  const machine::MachineFacts facts = machine::gather_facts(inventory.driver_path, "");
  Rows rows = {{"system", Status::info, describe_system(facts)}};
  add_driver(inventory, facts, rows);
  add_libraries(inventory, rows);
  add_variables(rows);
  if (driver_answered && inventory.gpus.empty()) {
    const Finding finding = machine::explain_start_failure({.code = inventory.start_error,
                                                            .driver_path = inventory.driver_path,
                                                            .driver_version = inventory.driver_version},
                                                           facts);
    rows.push_back(
        {"start", Status::failed, finding.summary, finding.fix, {{"code", inventory.start_error}}});
  }
  return rows;
}

Rows health_rows(const Gpu& gpu) {
  const machine::Nvml nvml;
  if (!nvml.problem().empty()) {
    return {state_row(gpu, {}),
            {"nvml", Status::info, "no ECC counts or processes, because " + nvml.problem()}};
  }
  const machine::GpuHealth health = nvml.health(gpu.uuid);
  Rows rows = {state_row(gpu, health), ecc_row(health), processes_row(nvml.processes(gpu.uuid))};
  // Under WSL and in sandboxes, only NVML knows the release.
  if (const std::string release = nvml.driver_release();
      !release.empty() && machine::kernel_module_version().empty()) {
    rows.insert(rows.begin(), {"driver", Status::info, release});
  }
  return rows;
}

}  // namespace cudatrace::doctor
