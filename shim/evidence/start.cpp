#include "evidence/start.h"

#include <algorithm>
#include <cstring>

#include <dlfcn.h>

#include "base/loaded.h"
#include "base/text.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "evidence/records.h"
#include "image/elf.h"
#include "machine/driver_check.h"
#include "machine/library_search.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

constexpr const char* kDriverName = "libcuda.so.1";
constexpr auto kStoppingCodes =
    std::to_array<int>({34, driver::kInsufficientDriver, 36, 100, 802, 803, 804, driver::kFabricNotReady});

// What cuInit failed with. Later calls return that again, or say that CUDA is not initialised.
constinit std::atomic<int> start_error = 0;

bool repeats_start_error(const Refusal& refusal) {
  return start_error != 0 && state::startup() == nullptr &&
         (refusal.code == start_error ||
          (refusal.code == CUDA_ERROR_NOT_INITIALIZED && !refusal.has(driver::Trait::asks_context)));
}

Refusal refusal_by(const std::string& runtime, int version) {
  Refusal refusal{{.code = driver::kInsufficientDriver, .site = {stack::capture()}}};
  refusal.runtime_path = runtime;
  refusal.runtime_version = version;
  add_start_verdict(refusal);
  return refusal;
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

void add_start_verdict(Refusal& refusal) {
  if (refusal.has(driver::Trait::starts) && refusal.code != CUDA_ERROR_INVALID_VALUE)
    start_error = refusal.code;
  if (repeats_start_error(refusal)) {
    refusal.code = start_error;
  } else if (std::ranges::count(kStoppingCodes, refusal.code) == 0) {
    return;
  }
  refusal.verdict = verdict_of(machine::explain_start_failure(
      {refusal.code, driver::path(), driver::version(),
       refusal.caller_has_runtime ? refusal.caller : refusal.runtime_path, refusal.runtime_version}));
}

std::optional<Refusal> missing_driver(const std::string& requester) {
  // A shared cudart's failure comes through the hooks, with more to say.
  if (driver::attached() || contains(file_name(requester), "libcudart")) return std::nullopt;
  if (machine::find_library(kDriverName, requester)) return std::nullopt;
  // The loader has the last word.
  if (void* found = dlopen(kDriverName, RTLD_LAZY)) {
    dlclose(found);
    return std::nullopt;
  }
  dlerror();
  // A program without device code only asks whether there is CUDA.
  if (!has_device_code(requester) && !has_static_runtime(requester)) return std::nullopt;
  return refusal_by(requester, 0);
}

std::optional<Refusal> outdated_driver(int version, const void* caller) {
  const int driver_version = driver::version();
  if (driver_version == 0 || version / 1000 <= driver_version / 1000) return std::nullopt;
  // A runtime that has started may ask for newer functions on the program's behalf.
  if (state::is_runtime_file(caller)) return std::nullopt;
  const std::string requester = path_at(caller);
  // It asks for dozens of such functions.
  static constinit std::atomic<std::size_t> last_requester = 0;
  const std::size_t key = std::hash<std::string>()(requester);
  if (last_requester.exchange(key) == key || contains(file_name(requester), "libcudart") ||
      !has_static_runtime(requester))
    return std::nullopt;
  return refusal_by(requester, version);
}

}  // namespace cudatrace::evidence
