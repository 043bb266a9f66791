// How CUDA came to be initialised in this process, and the GPUs that it found.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "machine/code_check.h"
#include "report/report.h"

namespace cudatrace::state {

// A variable that the driver reads once, at cuInit.
struct Setting {
  const char* name = "";
  std::optional<std::string> value;
};

struct Startup {
  int pid = 0;
  int thread = 0;
  StackId stack = StackId::none;
  std::vector<Setting> settings;
  std::vector<report::DeviceFacts> devices;
  bool launches_block = false;  // CUDA_LAUNCH_BLOCKING

  std::optional<std::string> setting(std::string_view name) const;
};

// Call after cuInit has succeeded. Returns whether this was the first time.
bool record_startup(StackId stack);
constinit inline std::atomic<const Startup*> recorded_startup = nullptr;
// Null before that. A forked child sees its parent's.
inline const Startup* startup() { return recorded_startup; }

// Set once the process has begun to run its exit handlers.
constinit inline std::atomic<bool> exiting = false;

std::vector<Setting> current_settings();
// The calling thread's GPU, or the first if it has no context.
int current_device();
// "GPU 0 (NVIDIA H100)".
std::string describe_device(int ordinal);
std::optional<machine::Platform> platform_of(int ordinal);

// The files that hold a cudart, shared or static, known by how they greet the driver.
void add_runtime_file(const void* address);
bool is_runtime_file(const void* address);

}  // namespace cudatrace::state
