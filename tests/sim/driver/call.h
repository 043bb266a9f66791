// What every entry point of the simulated driver shares: the lock, failures, the log and handles.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include <cuda.h>

namespace sim {

// Thrown to end a call with an error. The reason goes to the driver's log.
struct Failure {
  CUresult code;
  std::string reason;
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE, const char* reason = "") {
  if (!condition) throw Failure{code, reason};
}

// The one T of the process. It is never destroyed, because programs call CUDA from static destructors.
template <typename T>
T& the() {
  static T* const value = new T();
  return *value;
}

// A number from the environment.
long setting(const char* variable, long fallback);

// Fails unless cuInit succeeded in this very process and it has not begun to exit.
void require_running();
void log(const char* message);
// The real driver holds its locks while it runs a log's callback, so a call from there may never return.
void forbid_inside_log();
CUresult log_failure(const Failure& failure, const char* call);
// Lets other threads into the driver for a while.
void sleep_unlocked(std::chrono::microseconds time);

// Runs the body of an entry point under the driver's one lock. The body returns nothing or a status.
template <typename Body>
CUresult call(Body body, const char* name = __builtin_FUNCTION()) {
  forbid_inside_log();
  try {
    require_running();  // before locking: a forked child may have inherited the lock held
    const std::lock_guard lock(the<std::mutex>());
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  } catch (const Failure& failure) {
    return log_failure(failure, name);
  }
}

// The live objects of one kind. A handle is the object's address, so handles get reused as real ones do.
template <typename T>
using Handles = std::unordered_map<const void*, std::shared_ptr<T>>;

template <typename T>
T& create() {
  auto object = std::make_shared<T>();
  return *(the<Handles<T>>()[object.get()] = object);
}

template <typename T>
T& lookup(const void* handle, CUresult error = CUDA_ERROR_INVALID_HANDLE) {
  const auto found = the<Handles<T>>().find(handle);
  require(found != the<Handles<T>>().end(), error);
  return *found->second;
}

template <typename T>
void destroy(const void* handle) {
  the<Handles<T>>().erase(&lookup<T>(handle));
}

template <typename T, typename Predicate>
void destroy_if(Predicate predicate) {
  std::erase_if(the<Handles<T>>(), [&](const auto& entry) { return predicate(*entry.second); });
}

// Stores a result that the caller may not have asked for.
template <typename T, typename Value>
void set_optional(T* out, Value value) {
  if (out != nullptr) *out = value;
}

}  // namespace sim
