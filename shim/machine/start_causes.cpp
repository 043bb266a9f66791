#include "machine/start_causes.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace cudatrace::machine {
namespace {

// The driver and the runtime, from 10.1, share these numbers.
enum StartError {
  kNotInitialised = 3,
  kStubLibrary = 34,
  kInsufficientDriver = 35,
  kCallNeedsNewerDriver = 36,
  kDevicesUnavailable = 46,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kNotLicensed = 102,
  kOperatingSystem = 304,
  kSystemNotReady = 802,
  kDriverMismatch = 803,
  kCompatNotSupported = 804,
  kMpsConnectionFailed = 805,
  kFabricNotReady = 919,
  kUnknown = 999,
};

// A rule returns the cause that it knows, if that cause is present.
using Rule = std::optional<Cause> (*)(const StartFailure&, const MachineFacts&);

bool in_container(const MachineFacts& facts) { return facts.container != Container::none; }
// Run as root, libcuda creates /dev/nvidiactl even where no kernel module stands behind it.
bool has_device_files(const MachineFacts& facts) {
  return facts.control.error != ENOENT && facts.control.error != ENXIO;
}
std::string error_message(int error) { return std::generic_category().message(error); }
long branch_of(const std::string& release) { return std::strtol(release.c_str(), nullptr, 10); }

std::string how_to_grant_gpu(Container container) {
  switch (container) {
    case Container::podman:
      return "Start the container with --device nvidia.com/gpu=all.";
    case Container::kubernetes:
      return "Give the pod a limit of nvidia.com/gpu, on a node that runs NVIDIA's device plugin.";
    case Container::apptainer:
      return "Start the container with --nv, on a machine that has a GPU.";
    default:
      return "Start the container with --gpus all, on a host that has the NVIDIA Container Toolkit.";
  }
}

// The oldest driver on which a runtime starts. From CUDA 11, any driver of the same major version does.
std::string oldest_driver_for(int runtime) {
  constexpr std::array<std::pair<int, const char*>, 6> kOldest = {{{13000, "580"},
                                                                   {12000, "525"},
                                                                   {11000, "450.80.02"},
                                                                   {10020, "440.33"},
                                                                   {10010, "418.39"},
                                                                   {10000, "410.48"}}};
  for (const auto& [version, release] : kOldest) {
    if (runtime >= version && runtime / 1000 == version / 1000)
      return fmt::format("driver {} or newer", release);
  }
  return fmt::format("a driver for CUDA {} or newer", format_cuda_version(runtime));
}

std::optional<Cause> link_stub(const StartFailure& failure, const MachineFacts& facts) {
  if (!facts.loaded_driver || !(facts.loaded_driver->stub || failure.code == kStubLibrary))
    return std::nullopt;
  const FoundLibrary& stub = facts.loaded_driver->file;
  const auto real =
      std::ranges::find_if(facts.other_drivers, [](const DriverCopy& other) { return !other.stub; });
  std::string rest = ", and install the NVIDIA driver, of which there is no other copy on the search path";
  if (in_container(facts))
    rest = ", and start the container with GPU access, which brings the real driver in";
  if (real != facts.other_drivers.end()) rest = fmt::format(", so that {} is found", real->file.path);
  return Cause{fmt::format("{} is the toolkit's link stub, not a driver", stub.path),
               fmt::format("To run on a GPU, {}{}.", how_to_avoid(stub), rest)};
}

std::optional<Cause> wsl_set_up(const StartFailure&, const MachineFacts& facts) {
  if (!facts.wsl) return std::nullopt;
  if (!facts.wsl_has_gpu) {
    if (in_container(facts))
      return Cause{"this container, under WSL, has no /dev/dxg", how_to_grant_gpu(facts.container)};
    return Cause{
        "WSL has no GPU access: /dev/dxg does not exist",
        "Install NVIDIA's Windows driver, use WSL 2 rather than WSL 1, and run wsl --update in Windows."};
  }
  if (facts.loaded_driver && !facts.loaded_driver->release.empty()) {
    return Cause{fmt::format("{} is Linux driver {}, which cannot work under WSL",
                             facts.loaded_driver->file.path, facts.loaded_driver->release),
                 fmt::format("WSL supplies the driver in /usr/lib/wsl/lib, so {}.",
                             how_to_avoid(facts.loaded_driver->file))};
  }
  if (!facts.loaded_driver && facts.other_drivers.empty() && facts.stray_drivers.empty()) {
    return Cause{"WSL supplies no libcuda.so.1",
                 "Install NVIDIA's driver in Windows, not inside WSL, and run wsl --shutdown."};
  }
  return std::nullopt;
}

// The machine has no working kernel module, or this container cannot reach it.
Cause no_gpu_access(const MachineFacts& facts) {
  if (in_container(facts)) {
    const char* missing =
        facts.loaded_driver ? "no working /dev/nvidia*" : "neither libcuda.so.1 nor /dev/nvidia*";
    return {fmt::format("this container has no GPU access ({}), so this is not a version problem", missing),
            how_to_grant_gpu(facts.container)};
  }
  if (!facts.kernel_module.empty()) {
    return {fmt::format("kernel module {} is loaded, but /dev/nvidiactl does not exist", facts.kernel_module),
            "Run nvidia-smi once as root, which creates the device files; in a sandbox, pass them in."};
  }
  if (facts.pci_gpus.empty()) {
    const char* driver =
        facts.loaded_driver ? "no NVIDIA kernel module is loaded" : "libcuda.so.1 was not found";
    return {fmt::format("{}, and the PCI bus shows no NVIDIA GPU", driver),
            facts.slurm_job ? "Ask Slurm for a GPU, as with --gres=gpu:1."
                            : "Run on a machine that has an NVIDIA GPU and its driver."};
  }
  const PciDevice& gpu = facts.pci_gpus.front();
  if (gpu.driver == "nouveau") {
    return {fmt::format("the GPU at {} is held by nouveau, which has no CUDA", gpu.address),
            "Install NVIDIA's driver, blacklist nouveau and reboot."};
  }
  if (gpu.driver == "vfio-pci") {
    return {fmt::format("the GPU at {} is held by vfio-pci, for a virtual machine", gpu.address),
            "Run in that virtual machine, or give the GPU back to the nvidia module."};
  }
  if (!facts.loaded_driver) {
    return {
        fmt::format("there is an NVIDIA GPU at {}, but no driver: libcuda.so.1 was not found", gpu.address),
        "Install the NVIDIA driver, which is not part of the CUDA toolkit or of pip's packages, and reboot."};
  }
  return {
      fmt::format("there is an NVIDIA GPU at {}, but the nvidia kernel module is not loaded", gpu.address),
      facts.secure_boot
          ? "Run sudo modprobe nvidia; Secure Boot is on, so the module must be signed with an enrolled key."
          : "Run sudo modprobe nvidia; if that fails after a kernel update, install the driver again."};
}

std::optional<Cause> no_library(const StartFailure&, const MachineFacts& facts) {
  if (facts.loaded_driver) return std::nullopt;
  if (!facts.other_drivers.empty()) {
    const FoundLibrary& file = facts.other_drivers.front().file;
    return Cause{
        fmt::format("{} is on the search path but could not be loaded", file.path),
        fmt::format("Run ldd on it to see why, then install the driver again or {}.", how_to_avoid(file))};
  }
  if (!facts.stray_drivers.empty()) {
    const std::string folder = folder_of(facts.stray_drivers.front());
    return Cause{fmt::format("libcuda.so.1 is in {}, which is not on the search path", folder),
                 fmt::format("Add {} to LD_LIBRARY_PATH.", folder)};
  }
  if (in_container(facts) && has_device_files(facts)) {
    const std::string granted = facts.driver_capabilities.value_or("");
    const bool withheld = !contains(granted, "compute") && !contains(granted, "all");
    return Cause{
        "this container has the GPU's device files but no libcuda.so.1",
        withheld && facts.container != Container::apptainer
            ? "Start it through the NVIDIA Container Toolkit with NVIDIA_DRIVER_CAPABILITIES=compute,utility."
            : how_to_grant_gpu(facts.container)};
  }
  if (!in_container(facts) && !facts.kernel_module.empty()) {
    return Cause{
        fmt::format("kernel module {} is loaded, but libcuda.so.1 was not found", facts.kernel_module),
        fmt::format(
            "Install the driver's compute libraries (libnvidia-compute-{} on Ubuntu, libcuda1 on Debian).",
            branch_of(facts.kernel_module))};
  }
  return no_gpu_access(facts);
}

std::optional<Cause> runtime_too_new(const StartFailure& failure, const MachineFacts& facts) {
  if (failure.code != kInsufficientDriver && failure.code != kCallNeedsNewerDriver) return std::nullopt;
  const DriverCopy& driver = *facts.loaded_driver;
  if (failure.driver_version == 0) {
    return Cause{
        fmt::format("the runtime refused {}, which is too old for it or is a link stub", driver.file.path),
        fmt::format("Install a current NVIDIA driver; if there is one already, {}.",
                    how_to_avoid(driver.file))};
  }
  const std::string offered = format_cuda_version(failure.driver_version);
  const std::string name = driver.release.empty() ? "the driver" : "driver " + driver.release;
  const bool known = failure.runtime_version > failure.driver_version;
  const std::string wanted =
      known ? fmt::format("CUDA {}", format_cuda_version(failure.runtime_version)) : "CUDA";
  std::string needed = known ? oldest_driver_for(failure.runtime_version) : "a newer driver";
  if (known && failure.code == kCallNeedsNewerDriver)
    needed = fmt::format("a driver for {} for this call", wanted);

  Cause cause{
      fmt::format("the {} runtime in {} needs {}, but {} supports only CUDA {}", wanted,
                  runtime_place(failure), needed, name, offered),
      fmt::format("Update the {}driver, or use a build of {} for CUDA {} or older.",
                  facts.wsl ? "Windows " : (in_container(facts) ? "host's " : ""),
                  failure.runtime_package.empty() ? "the program" : "that package and what depends on it",
                  offered)};
  if (!driver.release.empty() && branch_of(driver.release) < branch_of(facts.kernel_module)) {
    cause.fix = fmt::format("This libcuda is older than kernel module {}, so {}.", facts.kernel_module,
                            how_to_avoid(driver.file));
  }
  return cause;
}

std::optional<Cause> compat_refused(const StartFailure& failure, const MachineFacts& facts) {
  if (failure.code != kCompatNotSupported) return std::nullopt;
  const DriverCopy& driver = *facts.loaded_driver;
  // After an upgrade without a reboot, the driver's own libcuda is newer than the module and says the same.
  if (!driver.compat && facts.other_drivers.empty() && !facts.kernel_module.empty()) return std::nullopt;
  const std::string host = facts.kernel_module.empty() ? "an older driver" : "driver " + facts.kernel_module;
  return Cause{
      fmt::format(
          "the compat libcuda {} was loaded over {}, and this GPU does not support forward compatibility",
          driver.file.path, host),
      fmt::format("Update the host's driver, or use {} for an older CUDA and {}.",
                  in_container(facts) ? "an image" : "a build", how_to_avoid(driver.file))};
}

std::optional<Cause> release_mismatch(const StartFailure& failure, const MachineFacts& facts) {
  const DriverCopy& driver = *facts.loaded_driver;
  const std::string& module = facts.kernel_module;
  const bool differs = !driver.release.empty() && !module.empty() && driver.release != module;
  // A compat copy is meant to be newer than the module.
  const bool wrong = differs && (!driver.compat || branch_of(driver.release) < branch_of(module));
  if (failure.code != kDriverMismatch && failure.code != kCompatNotSupported && !wrong) return std::nullopt;

  Cause cause{
      fmt::format("{}libcuda {}from {} does not match the kernel module{}",
                  driver.compat ? "the compat " : "", driver.release.empty() ? "" : driver.release + " ",
                  folder_of(driver.file.path), module.empty() ? "" : ", which is " + module),
      "Reboot if the driver was updated since the last boot; otherwise install the driver again."};
  const auto matching = std::ranges::find_if(facts.other_drivers, [&](const DriverCopy& other) {
    return !module.empty() && other.release == module;
  });
  if (matching != facts.other_drivers.end()) {
    cause.fix = fmt::format("So that {} is found, {}.", matching->file.path, how_to_avoid(driver.file));
  } else if (driver.compat || in_container(facts)) {
    cause.fix = fmt::format("So that the host's own libcuda is used, {}.", how_to_avoid(driver.file));
  }
  return cause;
}

std::optional<Cause> fabric_not_ready(const StartFailure& failure, const MachineFacts& facts) {
  if (failure.code != kSystemNotReady && failure.code != kFabricNotReady) return std::nullopt;
  const std::string release =
      facts.kernel_module.empty() ? "the driver's version" : "version " + facts.kernel_module;
  const bool absent = facts.nvswitch && !facts.fabric_manager && !in_container(facts);
  if (failure.code == kFabricNotReady && !absent) {
    return Cause{"the GPU fabric did not become ready in the time that the driver waits for it",
                 "Try again once nvidia-smi -q shows the fabric's state as Completed, or raise "
                 "CUDA_FABRIC_INIT_TIMEOUT_MS; if it never does, read the fabric manager's log."};
  }
  return Cause{
      absent ? "the NVSwitch fabric is not ready, and no fabric manager is seen running"
             : "the system is not ready, which usually means that the NVSwitch fabric is not set up",
      fmt::format("Check with systemctl status nvidia-fabricmanager, on the host, that the fabric manager "
                  "runs and has exactly {}.",
                  release)};
}

std::optional<Cause> hidden_by_variable(const StartFailure& failure, const MachineFacts& facts) {
  if (!facts.cuda_visible_devices || (failure.code != kNoDevice && failure.code != kInvalidDevice))
    return std::nullopt;
  const std::string& value = *facts.cuda_visible_devices;
  const bool hides_all = trim(value).empty() || trim(value).starts_with('-');
  const bool has_gpu = !facts.gpu_files.empty() || facts.wsl_has_gpu;
  // Any machine that has a GPU has a GPU 0.
  const bool names_first = failure.code == kNoDevice && (value == "0" || value.starts_with("0,"));
  if (!hides_all && (!has_gpu || names_first)) return std::nullopt;
  const char* effect = hides_all ? "hides every GPU" : "selects no GPU of this machine";
  if (!hides_all && failure.code == kInvalidDevice) effect = "is not a valid list of GPUs";
  return Cause{fmt::format("CUDA_VISIBLE_DEVICES=\"{}\" {}", value, effect),
               "To use a GPU, unset the variable or list indices or UUIDs from nvidia-smi -L, each once."};
}

// Errors whose number says enough.
std::optional<Cause> stated_by_code(const StartFailure& failure, const MachineFacts&) {
  switch (failure.code) {
    case kDevicesUnavailable:
      return Cause{"every GPU is busy or unavailable",
                   "Look in nvidia-smi for an exclusive or prohibited compute mode, and for the process that "
                   "holds the GPU."};
    case kNotLicensed:
      return Cause{"this virtual GPU has no licence",
                   "Check the licence status in nvidia-smi -q, and the nvidia-gridd service."};
    case kMpsConnectionFailed:
      return Cause{
          "the MPS server cannot be reached",
          "Start nvidia-cuda-mps-control -d, or remove the stale folder that CUDA_MPS_PIPE_DIRECTORY names."};
    default:
      return std::nullopt;
  }
}

std::string how_to_gain_access(const DeviceFile& file, const MachineFacts& facts) {
  if (file.error == EACCES)
    return fmt::format("Join the group that owns {}, often video, and log in again.", file.path);
  if (file.error != EPERM)
    return "Look for NVRM lines in dmesg, then reload the NVIDIA kernel modules or reboot.";
  if (facts.slurm_job) return "Ask Slurm for a GPU, as with --gres=gpu:1.";
  return "A device cgroup forbids it: grant the GPU, or restart a container that lost it at a systemctl "
         "daemon-reload.";
}

std::optional<Cause> device_files(const StartFailure&, const MachineFacts& facts) {
  if (facts.wsl) return std::nullopt;
  if (!has_device_files(facts)) return no_gpu_access(facts);
  const bool no_gpu_opens =
      std::ranges::all_of(facts.gpu_files, [](const DeviceFile& file) { return file.error != 0; });
  if (facts.control.error == 0 && !no_gpu_opens) return std::nullopt;
  if (facts.control.error == 0 && facts.gpu_files.empty()) {
    return Cause{"/dev/nvidiactl exists, but no /dev/nvidia0 or other GPU does",
                 in_container(facts)
                     ? how_to_grant_gpu(facts.container)
                     : "Run nvidia-smi as root, and look for NVRM lines in dmesg if it finds no GPU."};
  }
  const DeviceFile& file = facts.control.error != 0 ? facts.control : facts.gpu_files.front();
  return Cause{fmt::format("{} cannot be opened: {}", file.path, error_message(file.error)),
               how_to_gain_access(file, facts)};
}

std::optional<Cause> unified_memory_module(const StartFailure& failure, const MachineFacts& facts) {
  const bool vague =
      failure.code == kUnknown || failure.code == kOperatingSystem || failure.code == kNotInitialised;
  if (facts.wsl || !vague) return std::nullopt;
  const std::string reload =
      "Stop all CUDA programs and run sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm, or reboot.";
  if (facts.uvm.error == 0) {
    if (failure.code != kUnknown) return std::nullopt;
    return Cause{
        "the driver gave no reason and its device files open; a common cause is nvidia_uvm failing after a "
        "suspend",
        reload};
  }
  Cause cause{fmt::format("/dev/nvidia-uvm, which CUDA needs and nvidia-smi does not, cannot be opened: {}",
                          error_message(facts.uvm.error)),
              reload};
  if (facts.uvm.error == EACCES || facts.uvm.error == EPERM) cause.fix = how_to_gain_access(facts.uvm, facts);
  if (facts.uvm.error == ENOENT) {
    cause.fix = fmt::format(
        "Run sudo nvidia-modprobe -u -c 0 to {}create it{}.", facts.uvm_module ? "" : "load nvidia_uvm and ",
        in_container(facts) ? " on the host, then start the container again with that device" : "");
  }
  return cause;
}

// The most certain come first. Those after no_library rely on a loaded driver.
constexpr std::array<Rule, 11> kRules = {link_stub,        wsl_set_up,           no_library,
                                         runtime_too_new,  compat_refused,       fabric_not_ready,
                                         release_mismatch, stated_by_code,       hidden_by_variable,
                                         device_files,     unified_memory_module};

}  // namespace

std::string runtime_place(const StartFailure& failure) {
  if (failure.runtime_path.empty()) return "the program";
  if (failure.runtime_package.empty()) return failure.runtime_path;
  return fmt::format("{} ({})", failure.runtime_path, failure.runtime_package);
}

Cause find_cause(const StartFailure& failure, const MachineFacts& facts) {
  for (const Rule rule : kRules) {
    if (std::optional<Cause> cause = rule(failure, facts)) return *cause;
  }
  return {failure.code == kNoDevice
              ? "the driver finds no GPU, although its device files are in order"
              : "the driver refused to start, although its library and device files are in order",
          facts.wsl ? "Update NVIDIA's Windows driver, then run wsl --update and wsl --shutdown."
                    : "Run nvidia-smi, and look for NVRM lines in dmesg."};
}

}  // namespace cudatrace::machine
