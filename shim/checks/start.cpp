#include "checks/start.h"

#include <algorithm>
#include <cstring>

#include <dlfcn.h>

#include "base/loaded.h"
#include "base/text.h"
#include "checks/failure.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "image/elf.h"
#include "machine/driver_check.h"
#include "machine/library_search.h"
#include "report/report.h"
#include "state/startup.h"

namespace cudatrace::checks {
namespace {

constexpr const char* kDriverName = "libcuda.so.1";
constexpr int kNewerDriverNeeded = CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;

Finding explain(machine::StartFailure failure, StackId stack) {
  failure.driver_path = driver::path();
  failure.driver_version = driver::version();
  Finding finding = machine::explain_start_failure(failure);
  finding.stack = stack;
  // Every library with a cudart of its own meets the same obstacle.
  finding.repeat_key = failure.code == kNewerDriverNeeded ? "" : "start";
  return finding;
}

// What cuInit failed with. Later calls return that again, or say that CUDA is not initialised.
constinit std::atomic<int> start_error = 0;

bool stops_cuda(const Failure& failure) {
  if (start_error != 0 && state::startup() == nullptr &&
      (failure.code == start_error ||
       (failure.code == CUDA_ERROR_NOT_INITIALIZED && !failure.named("CtxGet")))) {
    return true;
  }
  constexpr std::array kCodes = {34, driver::kInsufficientDriver, kNewerDriverNeeded, 100, 802, 803, 804};
  if (std::ranges::find(kCodes, failure.code) != kCodes.end()) return true;
  return failure.driver_name == "cuInit" && failure.code != CUDA_ERROR_INVALID_VALUE;
}

bool has_device_code(const std::string& path) {
  const auto elf = image::Elf::open(path);
  return elf && !elf->section(".nv_fatbin").empty();
}

// A static cudart has no symbols to go by, but it has the names of its errors.
bool has_static_runtime(const std::string& path) {
  constexpr std::string_view kName = "cudaErrorInsufficientDriver";
  const auto elf = image::Elf::open(path);
  const image::Bytes data = elf ? elf->section(".rodata") : image::Bytes{};
  return !data.empty() && memmem(data.data(), data.size(), kName.data(), kName.size()) != nullptr;
}

}  // namespace

std::optional<Finding> check_start(const Failure& failure) {
  if (!stops_cuda(failure)) return std::nullopt;
  if (failure.driver_name == "cuInit") start_error = failure.code;
  Finding finding =
      explain({.code = failure.code == CUDA_ERROR_NOT_INITIALIZED && start_error != 0 ? start_error.load()
                                                                                      : failure.code,
               .runtime_path = failure.caller_has_runtime ? failure.caller : failure.runtime_path,
               .runtime_version = failure.runtime_version},
              failure.stack);
  finding.call = failure.call;
  // Hiding every GPU is how people ask for a run on the CPU.
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if ((failure.code == CUDA_ERROR_NO_DEVICE || start_error == CUDA_ERROR_NO_DEVICE) && visible != nullptr &&
      (trim(visible).empty() || trim(visible) == "-1")) {
    finding.severity = Severity::warning;
  }
  return finding;
}

void check_driver_present(const std::string& requester) {
  // A shared cudart's failure comes through the hooks, with more to say.
  if (driver::attached() || contains(file_name(requester), "libcudart")) return;
  if (machine::find_library(kDriverName, requester)) return;
  // The loader has the last word.
  if (void* found = dlopen(kDriverName, RTLD_LAZY)) {
    dlclose(found);
    return;
  }
  dlerror();
  // A program without device code only asks whether there is CUDA.
  if (!has_device_code(requester) && !has_static_runtime(requester)) return;
  report::begin();
  report::publish(
      explain({.code = driver::kInsufficientDriver, .runtime_path = requester}, stack::capture()));
}

void check_runtime_version(int version, const void* caller) {
  const int driver_version = driver::version();
  if (driver_version == 0 || version / 1000 <= driver_version / 1000) return;
  // A runtime that has started may ask for newer functions on the program's behalf.
  if (state::is_runtime_file(caller)) return;
  const std::string requester = path_at(caller);
  // It asks for dozens of such functions.
  static constinit std::atomic<std::size_t> last_requester = 0;
  const std::size_t key = std::hash<std::string>()(requester);
  if (last_requester.exchange(key) == key || contains(file_name(requester), "libcudart") ||
      !has_static_runtime(requester))
    return;
  report::begin();
  report::publish(
      explain({.code = driver::kInsufficientDriver, .runtime_path = requester, .runtime_version = version},
              stack::capture()));
}

}  // namespace cudatrace::checks
