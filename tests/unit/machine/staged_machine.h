// A folder that stands for the root of a machine.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include <gmock/gmock.h>

#include "machine/library_search.h"

namespace cudatrace::machine {

class StagedMachine : public testing::Test {
 protected:
  StagedMachine() {
    std::string pattern = std::filesystem::canonical(testing::TempDir()) / "machine-XXXXXX";
    root_ = mkdtemp(pattern.data());
    search_.root = root_;
    for (const char* name :
         {"KUBERNETES_SERVICE_HOST", "CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "NVIDIA_DRIVER_CAPABILITIES"}) {
      unsetenv(name);
    }
  }
  ~StagedMachine() override { std::filesystem::remove_all(root_); }

  std::string file(const std::string& path, const std::string& contents = "") {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << contents;
    return root_ + path;
  }

  // A library with a version in its name, and the link by which the loader finds it.
  std::string library(const std::string& folder, const std::string& soname, const std::string& version) {
    const std::string real = file(folder + "/" + soname.substr(0, soname.find(".so")) + ".so." + version);
    std::filesystem::create_symlink(real, root_ + folder + "/" + soname);
    return root_ + folder + "/" + soname;
  }

  // A library as pip installs it: no version in its name, but one in its package's.
  std::string pip_library(const std::string& part, const std::string& version, const std::string& soname) {
    const std::string relative = "nvidia/" + part + "/lib/" + soname;
    const std::string information = "/site-packages/nvidia_" + part + "_cu12-" + version + ".dist-info/";
    file(information + "METADATA", "Name: nvidia-" + part + "-cu12\nVersion: " + version + "\n");
    std::ofstream(root_ + information + "RECORD", std::ios::app) << relative << ",,\n";
    return file("/site-packages/" + relative);
  }

  // The text without the root, as it would read on the machine itself.
  std::string local(std::string text) const {
    for (std::size_t at = 0; (at = text.find(root_)) != std::string::npos;) text.erase(at, root_.size());
    return text;
  }

  std::string root_;
  LibrarySearch search_;
};

}  // namespace cudatrace::machine
