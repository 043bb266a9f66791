// What the operating system says of NVIDIA's hardware and driver. Gathering makes no CUDA call.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "machine/library_search.h"

namespace cudatrace::machine {

enum class Container { none, docker, podman, kubernetes, apptainer };

// A copy of libcuda.
struct DriverCopy {
  FoundLibrary file;
  std::string release;  // "580.65.06", from the name that its link leads to; empty if unknown
  bool stub = false;    // the toolkit's stand-in for linking
  bool compat = false;  // from a forward-compatibility package
};

struct DeviceFile {
  std::string path;
  int error = 0;  // errno on opening it
};

struct PciDevice {
  std::string address;  // "0000:3b:00.0"
  std::string driver;   // the kernel driver that has it; empty if none
};

struct MachineFacts {
  Container container = Container::none;
  bool wsl = false;
  bool wsl_has_gpu = false;  // /dev/dxg exists
  bool secure_boot = false;

  std::string kernel_module;  // its release; empty if it is not loaded, or a sandbox hides it
  bool uvm_module = false;
  std::vector<PciDevice> pci_gpus;
  bool nvswitch = false;
  bool fabric_manager = false;  // seen running; a container cannot see the host's

  DeviceFile control;  // /dev/nvidiactl
  DeviceFile uvm;      // /dev/nvidia-uvm
  std::vector<DeviceFile> gpu_files;

  std::optional<DriverCopy> loaded_driver;
  std::vector<DriverCopy> other_drivers;   // on the search path, in its order
  std::vector<std::string> stray_drivers;  // in a usual place that is not on the search path

  std::optional<std::string> cuda_visible_devices;
  std::optional<std::string> nvidia_visible_devices;
  std::optional<std::string> driver_capabilities;  // NVIDIA_DRIVER_CAPABILITIES
  bool slurm_job = false;
};

// `driver_path` is the libcuda that is loaded, if any, and `requester` the file that asked for it.
MachineFacts gather_facts(const std::string& driver_path, const std::string& requester,
                          const LibrarySearch& search = LibrarySearch::of_this_process());

// "a Docker container"; empty for none.
std::string describe(Container container);
// "/usr/lib/libcuda.so.1 (580.65.06), through /usr/lib in LD_LIBRARY_PATH".
std::string describe(const DriverCopy& driver);
// "/dev/nvidiactl, /dev/nvidia0; /dev/nvidia-uvm: Permission denied".
std::string describe_device_files(const MachineFacts& facts);

// The digits and dots that follow ".so." in the name that `path` leads to.
std::string version_in_name(const std::string& path);
std::string kernel_module_version(const std::string& root = "");

}  // namespace cudatrace::machine
