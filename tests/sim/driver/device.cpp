// Start-up, shutdown, fork, and the facts of each GPU.
#include "device.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include <pthread.h>

namespace sim {
namespace {

enum class Phase { fresh, running, forked, exiting };
constinit std::atomic<Phase> phase = Phase::fresh;

std::vector<std::string> comma_separated(const char* text) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, ',');) pieces.push_back(piece);
  return pieces;
}

std::vector<Device> visible_devices() {
  const char* capabilities = std::getenv("CUDASIM_GPUS");
  std::vector<Device> all;
  for (const std::string& capability : comma_separated(capabilities != nullptr ? capabilities : "9.0")) {
    Device device{.physical_index = static_cast<int>(all.size()),
                  .total_bytes = static_cast<size_t>(setting("CUDASIM_MEMORY_MIB", 80 << 10)) << 20};
    std::sscanf(capability.c_str(), "%d.%d", &device.major, &device.minor);
    all.push_back(device);
  }
  const char* choice = std::getenv("CUDA_VISIBLE_DEVICES");
  if (choice == nullptr) return all;
  std::vector<Device> visible;
  for (const std::string& piece : comma_separated(choice)) {
    size_t index = 0;
    // The real driver also drops everything from the first entry that names no GPU.
    if (std::sscanf(piece.c_str(), "%zu", &index) != 1 || index >= all.size()) break;
    visible.push_back(all[index]);
  }
  return visible;
}

CUresult start() {
  std::this_thread::sleep_for(std::chrono::milliseconds(setting("CUDASIM_INIT_MS", 0)));
  if (const long error = setting("CUDASIM_INIT_ERROR", 0)) return static_cast<CUresult>(error);
  the<std::vector<Device>>() = visible_devices();
  if (the<std::vector<Device>>().empty()) return CUDA_ERROR_NO_DEVICE;
  pthread_atfork(nullptr, nullptr, [] { phase = Phase::forked; });
  std::atexit([] { phase = Phase::exiting; });
  phase = Phase::running;
  return CUDA_SUCCESS;
}

int attribute_of(const Device& device, CUdevice_attribute attribute) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device.major},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device.minor},
      {CU_DEVICE_ATTRIBUTE_MPS_ENABLED, setting("CUDASIM_MPS", 0) != 0},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device.physical_index},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxThreadsPerBlock},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, kMaxBlock[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, kMaxBlock[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, kMaxBlock[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, std::numeric_limits<int>::max()},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGrid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, kMaxGrid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, kMaxGrid[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kSharedBytesOptIn},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, kRegistersPerBlock},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kMultiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, kBlocksPerMultiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device.major >= 9},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1}};
  const auto found = values.find(attribute);
  return found != values.end() ? found->second : 0;
}

}  // namespace

void require_running() {
  const Phase now = phase;
  require(now != Phase::exiting, CUDA_ERROR_DEINITIALIZED);
  require(now == Phase::running, CUDA_ERROR_NOT_INITIALIZED);
}

Device& device_at(CUdevice ordinal) {
  auto& devices = the<std::vector<Device>>();
  require(static_cast<size_t>(ordinal) < devices.size(), CUDA_ERROR_INVALID_DEVICE);
  return devices[ordinal];
}

int driver_version() { return setting("CUDASIM_DRIVER_VERSION", 13000); }

}  // namespace sim

using namespace sim;

CUresult cuInit(unsigned flags) {
  if (flags != 0) return log_failure({CUDA_ERROR_INVALID_VALUE, "Flags must be 0"}, __func__);
  static const CUresult started = start();
  return started != CUDA_SUCCESS ? started : call([] {});
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { *count = the<std::vector<Device>>().size(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    device_at(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] {
    device_at(device);
    std::snprintf(name, size, "Simulated GPU");
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  const int first = setting("CUDASIM_MIG", 0) != 0 ? 0xa0 : 0x10;
  return call([&] { std::memset(uuid, first + device_at(device).physical_index, sizeof *uuid); });
}

// The first version, which names the whole GPU.
#undef cuDeviceGetUuid
extern "C" CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call([&] { std::memset(uuid, 0x10 + device_at(device).physical_index, sizeof *uuid); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call([&] { *bytes = device_at(device).total_bytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call([&] { *value = attribute_of(device_at(device), attribute); });
}
