#include "machine/machine_facts.h"

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace cudatrace::machine {
namespace {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

// Driver releases have three digits before the first dot, unlike the 1 of libcuda.so.1 or WSL's 1.1.
bool is_release(std::string_view text) {
  return text.find('.') == 3 && text.find_first_not_of("0123456789.") == std::string_view::npos;
}

Container find_container(const std::string& root) {
  if (path_exists(root + "/.singularity.d")) return Container::apptainer;
  if (variable("KUBERNETES_SERVICE_HOST")) return Container::kubernetes;
  if (path_exists(root + "/run/.containerenv")) return Container::podman;
  if (path_exists(root + "/.dockerenv")) return Container::docker;
  return Container::none;
}

bool secure_boot_is_on(const std::string& root) {
  const auto files = matching_paths(root + "/sys/firmware/efi/efivars/SecureBoot-*");
  // Four bytes of attributes, then the value.
  return !files.empty() && read_file(files.front()).ends_with('\1');
}

void read_pci_bus(const std::string& root, MachineFacts& facts) {
  for (const std::string& device : matching_paths(root + "/sys/bus/pci/devices/*")) {
    if (read_line(device + "/vendor") != "0x10de") continue;
    const std::string kind = read_line(device + "/class");
    facts.nvswitch |= kind.starts_with("0x0680");
    if (!kind.starts_with("0x03")) continue;
    const std::string link = device + "/driver";
    facts.pci_gpus.push_back(
        {.address = std::string(file_name(device)),
         .driver = path_exists(link) ? std::string(file_name(resolved_path(link))) : ""});
  }
}

bool fabric_manager_runs(const std::string& root) {
  const auto names = matching_paths(root + "/proc/[0-9]*/comm");
  return std::ranges::any_of(
      names, [](const std::string& name) { return read_line(name).starts_with("nv-fabricmanage"); });
}

DeviceFile try_opening(const std::string& root, const std::string& path) {
  const Descriptor file(open((root + path).c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  return {path, file ? 0 : errno};
}

void read_device_files(const std::string& root, MachineFacts& facts) {
  facts.control = try_opening(root, "/dev/nvidiactl");
  facts.uvm = try_opening(root, "/dev/nvidia-uvm");
  // Opening a GPU's own file would start that GPU, which takes seconds.
  for (const std::string& path : matching_paths(root + "/dev/nvidia[0-9]*")) {
    const int error = access(path.c_str(), R_OK | W_OK) == 0 ? 0 : errno;
    facts.gpu_files.push_back({path.substr(root.size()), error});
  }
}

DriverCopy identify(const FoundLibrary& file) {
  const std::string real = resolved_path(file.path);
  const std::string folder(file_name(folder_of(real)));
  const std::string version = version_in_name(real);
  return {.file = file,
          .release = is_release(version) ? version : "",
          .stub = folder == "stubs",
          // NVIDIA's images keep it in compat/lib.real.
          .compat = contains(folder, "compat") || contains(real, "/compat/")};
}

void find_drivers(const std::string& driver_path, const std::string& requester, const LibrarySearch& search,
                  MachineFacts& facts) {
  std::vector<std::string> known;
  const auto is_new = [&](const std::string& path) {
    known.push_back(resolved_path(path));
    return std::count(known.begin(), known.end(), known.back()) == 1;
  };
  if (!driver_path.empty() && is_new(driver_path)) {
    facts.loaded_driver = identify(search.trace(driver_path, requester));
  }
  for (const FoundLibrary& file : search.find_all("libcuda.so.1", requester)) {
    if (is_new(file.path)) facts.other_drivers.push_back(identify(file));
  }
  // Where WSL, Google's Kubernetes, NixOS, Apptainer and Debian put it.
  for (const char* folder : {"/usr/lib/wsl/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib",
                             "/.singularity.d/libs", "/usr/lib/*/nvidia/current"}) {
    for (const std::string& path : matching_paths(search.root + folder + "/libcuda.so.1")) {
      if (is_new(path)) facts.stray_drivers.push_back(path);
    }
  }
}

}  // namespace

std::string version_in_name(const std::string& path) {
  const std::string name(file_name(resolved_path(path)));
  const std::size_t suffix = name.find(".so.");
  return suffix == std::string::npos ? "" : name.substr(suffix + 4);
}

std::string kernel_module_version(const std::string& root) {
  // "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27 …"
  for (const char* file : {"/proc/driver/nvidia/version", "/sys/module/nvidia/version"}) {
    for (const std::string& word : split(read_line(root + file), " ")) {
      if (is_release(word)) return word;
    }
  }
  return {};
}

MachineFacts gather_facts(const std::string& driver_path, const std::string& requester,
                          const LibrarySearch& search) {
  const std::string& root = search.root;
  MachineFacts facts{
      .container = find_container(root),
      .wsl = contains(lower_case(read_line(root + "/proc/sys/kernel/osrelease")), "microsoft"),
      .wsl_has_gpu = path_exists(root + "/dev/dxg"),
      .secure_boot = secure_boot_is_on(root),
      .kernel_module = kernel_module_version(root),
      .uvm_module = path_exists(root + "/sys/module/nvidia_uvm"),
      .nvswitch = path_exists(root + "/dev/nvidia-nvswitch0"),
      .cuda_visible_devices = variable("CUDA_VISIBLE_DEVICES"),
      .nvidia_visible_devices = variable("NVIDIA_VISIBLE_DEVICES"),
      .driver_capabilities = variable("NVIDIA_DRIVER_CAPABILITIES"),
      .slurm_job = variable("SLURM_JOB_ID").has_value(),
  };
  read_pci_bus(root, facts);
  facts.fabric_manager = facts.nvswitch && fabric_manager_runs(root);
  read_device_files(root, facts);
  find_drivers(driver_path, requester, search, facts);
  return facts;
}

std::string describe(Container container) {
  switch (container) {
    case Container::docker:
      return "a Docker container";
    case Container::podman:
      return "a Podman container";
    case Container::kubernetes:
      return "a Kubernetes pod";
    case Container::apptainer:
      return "an Apptainer container";
    case Container::none:
      break;
  }
  return {};
}

std::string describe(const DriverCopy& driver) {
  std::vector<std::string> traits;
  if (!driver.release.empty()) traits.push_back(driver.release);
  if (driver.stub) traits.emplace_back("the link stub");
  if (driver.compat) traits.emplace_back("a compat copy");
  const std::string aside = traits.empty() ? "" : fmt::format(" ({})", join(traits, ", "));
  return fmt::format("{}{}, through {}", driver.file.path, aside, driver.file.through);
}

std::string describe_device_files(const MachineFacts& facts) {
  if (facts.wsl) return facts.wsl_has_gpu ? "/dev/dxg" : "no /dev/dxg";
  if (facts.control.error == ENOENT && facts.gpu_files.empty()) return "no /dev/nvidia*";
  std::vector<DeviceFile> files = {facts.control, facts.uvm};
  files.insert(files.end(), facts.gpu_files.begin(), facts.gpu_files.end());
  std::vector<std::string> pieces;
  for (const DeviceFile& file : files) {
    const std::string problem = std::generic_category().message(file.error);
    pieces.push_back(file.error == 0 ? file.path : fmt::format("{} ({})", file.path, problem));
  }
  return join(pieces, ", ");
}

}  // namespace cudatrace::machine
