#include "call.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "export_table.h"

struct CUlogsCallbackEntry_st {
  std::atomic<CUlogsCallback> callback = nullptr;
  void* data = nullptr;
};

namespace sim {
namespace {

// Without a lock, since the log works before cuInit and in forked children.
constinit std::array<CUlogsCallbackEntry_st, 16> listeners;
constinit std::atomic<size_t> listener_count = 0;
constinit thread_local bool inside_log = false;

const char* error_name(CUresult code) {
#define SIM_ERROR(name) \
  if (code == (name)) return #name;
#include "driver_errors.inc"
  return nullptr;
}

}  // namespace

long setting(const char* variable, long fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atol(text) : fallback;
}

void forbid_inside_log() {
  if (inside_log) std::abort();
}

void log(const char* message) {
  for (auto& listener : listeners) {
    if (const CUlogsCallback callback = listener.callback) {
      std::string copy = message;
      inside_log = true;
      callback(listener.data, CU_LOG_LEVEL_ERROR, copy.data(), copy.size());
      inside_log = false;
    }
  }
}

CUresult log_failure(const Failure& failure, const char* call) {
  if (failure.code == CUDA_ERROR_NOT_INITIALIZED || failure.code == CUDA_ERROR_DEINITIALIZED) {
    return failure.code;
  }
  if (!failure.reason.empty()) log((failure.reason + "\n").c_str());
  const std::string number = std::to_string(failure.code);
  log(("Returning " + number + " (" + error_name(failure.code) + ") from " + call + "\n").c_str());
  return failure.code;
}

void sleep_unlocked(std::chrono::microseconds time) {
  // A destructor takes the lock back, because the thread may be cancelled in its sleep.
  struct Unlocked {
    Unlocked() { the<std::mutex>().unlock(); }
    ~Unlocked() { the<std::mutex>().lock(); }
  } const unlocked;
  std::this_thread::sleep_for(time);
}

}  // namespace sim

using namespace sim;

CUresult cuGetErrorName(CUresult code, const char** name) {
  *name = error_name(code);
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  static constexpr std::pair<CUresult, const char*> kTexts[] = {
      {CUDA_SUCCESS, "no error"},
      {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
      {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
      {CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"},
      {CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"},
      {CUDA_ERROR_ASSERT, "device-side assert triggered"}};
  for (const auto& [known, description] : kTexts) {
    if (known != code) continue;
    *text = description;
    return CUDA_SUCCESS;
  }
  return cuGetErrorName(code, text);
}

CUresult cuLogsRegisterCallback(CUlogsCallback callback, void* data, CUlogsCallbackHandle* handle) {
  const size_t index = listener_count++;
  if (index >= listeners.size()) return CUDA_ERROR_OUT_OF_MEMORY;
  listeners[index].data = data;
  listeners[index].callback = callback;
  set_optional(handle, &listeners[index]);
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  handle->callback = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuGetExportTable(const void** table, const CUuuid*) {
  static constexpr ExportTable kTable{sim::log};
  *table = &kTable;
  return CUDA_SUCCESS;
}
