#include "child/inventory.h"

#include <array>
#include <span>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "child/checked_call.h"

namespace cudatrace::tools {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, ordinal, name, uuid, pci_address, major, minor, multiprocessors,
                                   memory_bytes, compute_mode, limits_kernel_time, under_mps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inventory, driver_path, driver_version, start_error, gpus)

namespace {

// The first version names the whole GPU even for a MIG instance, and NVML keeps its counts by whole GPU.
std::string uuid_of(CUdevice device) {
  CUuuid uuid{};
  CT_DRIVER_AS(decltype(&cuDeviceGetUuid), "cuDeviceGetUuid")(&uuid, device);
  const auto part = [&](std::size_t first, std::size_t count) {
    return fmt::format("{:02x}",
                       fmt::join(std::span(reinterpret_cast<unsigned char*>(uuid.bytes) + first, count), ""));
  };
  return fmt::format("GPU-{}-{}-{}-{}-{}", part(0, 4), part(4, 2), part(6, 2), part(8, 2), part(10, 6));
}

Gpu describe_gpu(int ordinal) {
  CUdevice device = 0;
  CT_CHECKED(cuDeviceGet, &device, ordinal);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    CT_CHECKED(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  CT_CHECKED(cuDeviceGetName, name.data(), name.size() - 1, device);
  std::array<char, 32> address{};
  CT_DRIVER(cuDeviceGetPCIBusId)(address.data(), address.size() - 1, device);
  std::size_t memory = 0;
  CT_CHECKED(cuDeviceTotalMem, &memory, device);
  return {.ordinal = ordinal,
          .name = name.data(),
          .uuid = uuid_of(device),
          .pci_address = lower_case(address.data()),
          .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          .minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .memory_bytes = memory,
          .compute_mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
          .limits_kernel_time = attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0,
          // Older drivers do not know this one.
          .under_mps = driver::device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device).value_or(0) != 0};
}

}  // namespace

Inventory take_inventory() {
  if (!load_driver()) return {};
  Inventory inventory{.driver_path = driver::path(), .driver_version = driver::version()};
  int count = 0;
  inventory.start_error = CT_DRIVER(cuInit)(0);
  if (inventory.start_error == CUDA_SUCCESS) inventory.start_error = CT_DRIVER(cuDeviceGetCount)(&count);
  if (inventory.start_error == CUDA_SUCCESS && count == 0) inventory.start_error = CUDA_ERROR_NO_DEVICE;
  for (int ordinal = 0; ordinal < count; ++ordinal) inventory.gpus.push_back(describe_gpu(ordinal));
  return inventory;
}

std::string encode(const Inventory& inventory) {
  // A path need not be UTF-8.
  return nlohmann::json(inventory).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Inventory decode_inventory(const std::string& text) { return nlohmann::json::parse(text).get<Inventory>(); }

}  // namespace cudatrace::tools
