// What the driver says of itself and of the GPUs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudatrace::tools {

struct Gpu {
  int ordinal = 0;
  std::string name;
  std::string uuid;         // "GPU-…"
  std::string pci_address;  // "0000:3b:00.0"
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  std::uint64_t memory_bytes = 0;
  int compute_mode = 0;
  bool limits_kernel_time = false;  // a display's watchdog ends long kernels
  bool under_mps = false;
};

struct Inventory {
  std::string driver_path;  // empty if no libcuda could be loaded
  int driver_version = 0;
  int start_error = 0;
  std::vector<Gpu> gpus;  // empty if CUDA did not start
};

// Starts CUDA, so it belongs in a child process.
Inventory take_inventory();

// As JSON.
std::string encode(const Inventory& inventory);
Inventory decode_inventory(const std::string& text);

}  // namespace cudatrace::tools
