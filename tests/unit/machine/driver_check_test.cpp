#include "machine/driver_check.h"

#include "staged_machine.h"

namespace cudatrace::machine {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class StartFailureTest : public StagedMachine {
 protected:
  void load_module(const std::string& release) {
    file("/proc/driver/nvidia/version",
         "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  " + release + "  Release Build\n");
    for (const char* device : {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia0"}) file(device);
  }

  void install_driver(const std::string& release) {
    load_module(release);
    failure_.driver_path = library("/usr/lib64", "libcuda.so.1", release);
    failure_.driver_version = 12080;
  }

  void load_from(const std::string& folder, const std::string& version) {
    failure_.driver_path = library(folder, "libcuda.so.1", version);
    search_.library_path = root_ + folder;
  }

  void plug_in(const std::string& address, const std::string& kind, const std::string& driver = "") {
    const std::string device = "/sys/bus/pci/devices/" + address;
    file(device + "/vendor", "0x10de\n");
    file(device + "/class", kind + "\n");
    if (!driver.empty())
      std::filesystem::create_symlink(file("/sys/bus/pci/drivers/" + driver), root_ + device + "/driver");
  }

  MachineFacts facts() const { return gather_facts(failure_.driver_path, "", search_); }

  // The summary and the fix.
  std::string said(int code, const MachineFacts& facts) {
    failure_.code = code;
    const Finding finding = explain_start_failure(failure_, facts);
    EXPECT_EQ(finding.id, FindingId::driver_unavailable);
    EXPECT_FALSE(finding.summary.ends_with('.'));
    EXPECT_TRUE(finding.fix.ends_with('.'));
    return local(finding.summary + " | " + finding.fix);
  }
  std::string said(int code) { return said(code, facts()); }

  StartFailure failure_;
};

TEST_F(StartFailureTest, RuntimeInsideAPackageIsTooNew) {
  install_driver("570.86.15");
  failure_.runtime_path = "/env/cuda/bindings/runtime.so";
  failure_.runtime_package = "cuda-bindings 13.0.1";
  failure_.runtime_version = 13000;
  EXPECT_THAT(
      said(35),
      AllOf(HasSubstr("the CUDA 13.0 runtime in /env/cuda/bindings/runtime.so (cuda-bindings 13.0.1) needs "
                      "driver 580 or newer, but driver 570.86.15 supports only CUDA 12.8"),
            HasSubstr("for CUDA 12.8 or older")));
}

TEST_F(StartFailureTest, ALaterMinorRuntimeNeedsOnlyItsMajorsFirstDriver) {
  install_driver("470.57.02");
  failure_.driver_version = 11040;
  failure_.runtime_version = 12080;
  EXPECT_THAT(said(35), HasSubstr("needs driver 525 or newer"));
  failure_.runtime_version = 11080;
  EXPECT_THAT(said(36), HasSubstr("needs a driver for CUDA 11.8 for this call"));
  failure_.runtime_version = 14010;
  EXPECT_THAT(said(35), HasSubstr("needs a driver for CUDA 14.1 or newer"));
  failure_.runtime_version = 0;
  EXPECT_THAT(said(35), HasSubstr("the CUDA runtime in the program needs a newer driver"));
}

TEST_F(StartFailureTest, AnOldCopyHidesANewEnoughDriver) {
  install_driver("580.65.06");
  load_from("/usr/local/cuda/compat", "535.54.03");
  failure_.runtime_version = 13000;
  EXPECT_THAT(
      said(35),
      HasSubstr("older than kernel module 580.65.06, so remove /usr/local/cuda/compat from LD_LIBRARY_PATH"));
}

TEST_F(StartFailureTest, ContainerWithoutAGpu) {
  file("/.dockerenv");
  EXPECT_THAT(said(35), AllOf(HasSubstr("not a version problem"), HasSubstr("--gpus all")));
  file("/run/.containerenv");
  EXPECT_THAT(said(35), HasSubstr("nvidia.com/gpu=all"));
  setenv("KUBERNETES_SERVICE_HOST", "cluster", 1);
  EXPECT_THAT(said(35), HasSubstr("Give the pod"));
  file("/.singularity.d/env");
  EXPECT_THAT(said(35), HasSubstr("--nv"));
}

TEST_F(StartFailureTest, ContainerWithDevicesButNoLibrary) {
  file("/.dockerenv");
  load_module("580.65.06");
  EXPECT_THAT(said(35), HasSubstr("NVIDIA_DRIVER_CAPABILITIES=compute"));
  file("/usr/local/nvidia/lib64/libcuda.so.1");
  EXPECT_THAT(said(35), HasSubstr("Add /usr/local/nvidia/lib64 to LD_LIBRARY_PATH"));
}

TEST_F(StartFailureTest, HostWithoutADriver) {
  EXPECT_THAT(said(35), HasSubstr("libcuda.so.1 was not found, and the PCI bus shows no NVIDIA GPU"));
  setenv("SLURM_JOB_ID", "1", 1);
  EXPECT_THAT(said(35), HasSubstr("--gres"));
  plug_in("0000:02:00.1", "0x040300");  // the audio part of a card
  plug_in("0000:03:00.0", "0x030200");
  EXPECT_THAT(said(35), HasSubstr("NVIDIA GPU at 0000:03:00.0, but no driver"));
  plug_in("0000:01:00.0", "0x030000", "nouveau");
  EXPECT_THAT(said(35), HasSubstr("held by nouveau"));
  load_module("580.65.06");
  EXPECT_THAT(said(35), HasSubstr("libnvidia-compute-580"));
}

TEST_F(StartFailureTest, ModuleIsNotLoaded) {
  load_from("/opt/lib", "580.65.06");
  plug_in("0000:01:00.0", "0x030000");
  EXPECT_THAT(said(100), AllOf(HasSubstr("kernel module is not loaded"), Not(HasSubstr("Secure Boot"))));
  MachineFacts as_root = facts();
  as_root.control.error = ENXIO;
  EXPECT_THAT(said(100, as_root), HasSubstr("kernel module is not loaded"));
  file("/sys/firmware/efi/efivars/SecureBoot-8be4", std::string("\6\0\0\0\1", 5));
  EXPECT_THAT(said(100), HasSubstr("Secure Boot is on"));
}

TEST_F(StartFailureTest, LinkStubHidesTheDriver) {
  install_driver("580.65.06");
  load_from("/usr/local/cuda/lib64/stubs", "0");
  // cudart 10 answers 35 for it.
  for (const int code : {34, 35}) {
    EXPECT_THAT(said(code),
                AllOf(HasSubstr("link stub, not a driver"),
                      HasSubstr("remove /usr/local/cuda/lib64/stubs from LD_LIBRARY_PATH, so that "
                                "/usr/lib64/libcuda.so.1 is found")));
  }
}

TEST_F(StartFailureTest, CompatCopyIsOlderThanTheModule) {
  install_driver("580.105.08");
  load_from("/usr/local/cuda-12.9/compat", "575.57.08");
  EXPECT_THAT(said(803),
              AllOf(HasSubstr("compat libcuda 575.57.08 from /usr/local/cuda-12.9/compat does not match the "
                              "kernel module, which is 580.105.08"),
                    HasSubstr("remove /usr/local/cuda-12.9/compat")));
}

TEST_F(StartFailureTest, CompatCopyOnAGpuThatRefusesIt) {
  file("/.dockerenv");
  install_driver("525.60.13");
  load_from("/usr/local/cuda/compat", "550.54.14");
  EXPECT_THAT(said(804), AllOf(HasSubstr("over driver 525.60.13"), HasSubstr("an image for an older CUDA")));
  // A newer compat copy is in order, and is not blamed for other errors.
  EXPECT_THAT(said(999), Not(HasSubstr("compat")));
}

TEST_F(StartFailureTest, UpdatedWithoutAReboot) {
  install_driver("580.95.05");
  load_module("580.65.06");
  for (const int code : {803, 804})
    EXPECT_THAT(said(code), AllOf(HasSubstr("Reboot"), Not(HasSubstr("compat"))));
}

TEST_F(StartFailureTest, FabricManager) {
  install_driver("570.86.15");
  plug_in("0000:07:00.0", "0x068000");
  EXPECT_THAT(said(802),
              AllOf(HasSubstr("no fabric manager is seen"), HasSubstr("exactly version 570.86.15")));
  file("/proc/812/comm", "nv-fabricmanage\n");
  EXPECT_THAT(said(802), Not(HasSubstr("no fabric manager")));
  EXPECT_THAT(said(919), HasSubstr("CUDA_FABRIC_INIT_TIMEOUT_MS"));
}

TEST_F(StartFailureTest, UnifiedMemoryDevice) {
  install_driver("580.65.06");
  EXPECT_THAT(said(999), AllOf(HasSubstr("a common cause"), HasSubstr("rmmod nvidia_uvm")));
  MachineFacts after_suspend = facts();
  after_suspend.uvm.error = EIO;
  EXPECT_THAT(said(999, after_suspend),
              AllOf(HasSubstr("Input/output error"), HasSubstr("rmmod nvidia_uvm")));
  std::filesystem::remove(root_ + "/dev/nvidia-uvm");
  EXPECT_THAT(said(999),
              AllOf(HasSubstr("/dev/nvidia-uvm"), HasSubstr("No such file"), HasSubstr("nvidia-modprobe")));
}

TEST_F(StartFailureTest, DeviceFilesAreForbidden) {
  install_driver("580.65.06");
  MachineFacts forbidden = facts();
  forbidden.gpu_files[0].error = EPERM;
  EXPECT_THAT(said(100, forbidden), AllOf(HasSubstr("/dev/nvidia0 cannot be opened"), HasSubstr("cgroup")));
  forbidden.control.error = EACCES;
  EXPECT_THAT(said(100, forbidden), HasSubstr("Join the group that owns /dev/nvidiactl"));
}

TEST_F(StartFailureTest, VisibleDevices) {
  install_driver("580.65.06");
  for (const char* value : {"", "-1"}) {
    setenv("CUDA_VISIBLE_DEVICES", value, 1);
    EXPECT_THAT(said(100), HasSubstr("hides every GPU"));
  }
  setenv("CUDA_VISIBLE_DEVICES", "3", 1);
  EXPECT_THAT(said(100), HasSubstr("CUDA_VISIBLE_DEVICES=\"3\" selects no GPU"));
  setenv("CUDA_VISIBLE_DEVICES", "0,0", 1);
  EXPECT_THAT(said(101), HasSubstr("not a valid list"));
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(said(100), Not(HasSubstr("CUDA_VISIBLE_DEVICES")));
}

TEST_F(StartFailureTest, Wsl) {
  file("/proc/sys/kernel/osrelease", "5.15.153.1-microsoft-standard-WSL2\n");
  EXPECT_THAT(said(35), HasSubstr("/dev/dxg does not exist"));
  file("/dev/dxg");
  EXPECT_THAT(said(35), HasSubstr("in Windows, not inside WSL"));
  load_from("/usr/lib/wsl/lib", "1.1");
  EXPECT_THAT(said(999), AllOf(HasSubstr("Windows driver"), Not(HasSubstr("/dev/nvidia"))));
  load_from("/opt/lib", "535.54.03");
  EXPECT_THAT(said(100), HasSubstr("Linux driver 535.54.03, which cannot work under WSL"));
}

}  // namespace
}  // namespace cudatrace::machine
