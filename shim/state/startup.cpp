#include "state/startup.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>
#include <unistd.h>

#include "base/loaded.h"
#include "base/per_process.h"
#include "driver/driver.h"
#include "state/thread.h"

namespace cudatrace::state {
namespace {

struct RuntimeFiles {
  std::mutex mutex;
  std::vector<LoadedFile> list;
};

constinit PerProcess<RuntimeFiles> runtime_files;

// The first version of the call names the whole GPU, and the second the MIG instance if it is one.
std::string uuid_of(CUdevice device) {
  CUuuid whole{};
  const bool known =
      CT_DRIVER_AS(decltype(&cuDeviceGetUuid), "cuDeviceGetUuid")(&whole, device) == CUDA_SUCCESS;
  CUuuid uuid = whole;
  CT_DRIVER(cuDeviceGetUuid)(&uuid, device);
  const char* kind = known && !std::ranges::equal(uuid.bytes, whole.bytes) ? "MIG" : "GPU";
  const auto* bytes = reinterpret_cast<const unsigned char*>(uuid.bytes);
  const auto part = [&](int from, int to) { return fmt::join(bytes + from, bytes + to, ""); };
  return fmt::format("{}-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", kind, part(0, 4), part(4, 6), part(6, 8),
                     part(8, 10), part(10, 16));
}

report::DeviceFacts read_device(int ordinal) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  report::DeviceFacts facts{.ordinal = ordinal};
  CT_DRIVER(cuDeviceGet)(&device, ordinal);
  CT_DRIVER(cuDeviceGetName)(name.data(), name.size() - 1, device);
  CT_DRIVER(cuDeviceTotalMem)(&bytes, device);
  facts.major = driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device).value_or(0);
  facts.minor = driver::device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device).value_or(0);
  facts.name = name.data();
  facts.uuid = uuid_of(device);
  facts.memory_bytes = bytes;
  return facts;
}

}  // namespace

std::optional<std::string> Startup::setting(std::string_view name) const {
  const auto found = std::ranges::find_if(settings, [&](const Setting& each) { return name == each.name; });
  return found != settings.end() ? found->value : std::nullopt;
}

std::vector<Setting> current_settings() {
  std::vector<Setting> settings;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_LAUNCH_BLOCKING"}) {
    const char* value = std::getenv(name);
    settings.push_back({name, value != nullptr ? std::optional<std::string>(value) : std::nullopt});
  }
  return settings;
}

bool record_startup(StackId stack) {
  if (startup() != nullptr) return false;
  auto fresh = std::make_unique<Startup>(Startup{getpid(), Thread::current().id, stack, current_settings()});
  fresh->launches_block = std::atoi(fresh->setting("CUDA_LAUNCH_BLOCKING").value_or("0").c_str()) != 0;
  int count = 0;
  CT_DRIVER(cuDeviceGetCount)(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) fresh->devices.push_back(read_device(ordinal));
  const Startup* none = nullptr;
  return recorded_startup.compare_exchange_strong(none, fresh.get()) && fresh.release() != nullptr;
}

int current_device() {
  CUcontext context = nullptr;
  CUdevice device = 0;
  CT_DRIVER(cuCtxGetCurrent)(&context);
  if (context != nullptr) CT_DRIVER(cuCtxGetDevice)(&device);
  return device;
}

std::string describe_device(int ordinal) {
  const Startup* known = startup();
  if (known == nullptr || static_cast<std::size_t>(ordinal) >= known->devices.size()) {
    return fmt::format("GPU {}", ordinal);
  }
  return fmt::format("GPU {} ({})", ordinal, known->devices[ordinal].name);
}

std::optional<machine::Platform> platform_of(int ordinal) {
  const Startup* known = startup();
  if (known == nullptr || static_cast<std::size_t>(ordinal) >= known->devices.size()) return std::nullopt;
  machine::Platform platform{.driver_version = driver::version()};
  for (const auto& each : known->devices) {
    (each.ordinal == ordinal ? platform.gpu : platform.other_gpus.emplace_back()) = {each.ordinal, each.name,
                                                                                     each.major, each.minor};
  }
  return platform;
}

void add_runtime_file(const void* address) {
  if (is_runtime_file(address)) return;
  if (auto file = loaded_file_at(address)) {
    stack::note_runtime_in(file->path);
    const std::lock_guard lock(runtime_files->mutex);
    runtime_files->list.push_back(std::move(*file));
  }
}

bool is_runtime_file(const void* address) {
  const std::lock_guard lock(runtime_files->mutex);
  return std::ranges::any_of(runtime_files->list,
                             [&](const LoadedFile& file) { return file.holds(address); });
}

}  // namespace cudatrace::state
