// The simulated cudart: a thin layer over whichever libcuda.so.1 the loader finds.
#pragma once

#include <atomic>
#include <string>

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "per_thread.h"

namespace sim {

// 13000 or 12080; the only difference between the builds is version.cpp.
extern const int kRuntimeVersion;

// Thrown to end a call. The two APIs number their errors alike.
struct RuntimeFailure {
  int code;
};

// Fails with an error that the runtime raises by itself. The reason goes to the driver's log.
[[noreturn]] void refuse(cudaError_t code, const std::string& reason);
// Loads and initialises the driver on first use.
void* driver_function(const char* name, bool per_thread);
// The same for a lookup on the program's behalf; null if there is no such function.
void* driver_function(const char* name, int version, cuuint64_t flags);
// Makes the thread's device's primary context current, unless the thread has a context.
void bind_context();
// Loads all registered device code, if CUDA_MODULE_LOADING asks for that.
void load_eagerly();
// The CUkernel for a kernel's host-side address, in the form that launches take.
CUfunction kernel_handle(const void* host_function);
const void* host_function_of(CUkernel kernel);
cudaError_t remember(int code);

template <typename Pointer>
class DriverFunction {
 public:
  constexpr explicit DriverFunction(const char* name) : name_(name) {}

  template <typename... Arguments>
  CUresult attempt(Arguments... arguments) {
    auto& address = addresses_[in_per_thread_variant];
    if (address == nullptr) address = driver_function(name_, in_per_thread_variant);
    return reinterpret_cast<Pointer>(address.load())(arguments...);
  }

  template <typename... Arguments>
  void operator()(Arguments... arguments) {
    if (const CUresult result = attempt(arguments...)) throw RuntimeFailure{result};
  }

 private:
  const char* name_;
  std::atomic<void*> addresses_[2]{};
};

template <typename Body>
cudaError_t without_context(Body body) {
  try {
    body();
    return cudaSuccess;
  } catch (const RuntimeFailure& failure) {
    return remember(failure.code);
  }
}

template <typename Body>
cudaError_t with_context(Body body) {
  return without_context([&] {
    bind_context();
    body();
  });
}

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace sim

// DRIVER(cuMemAlloc)(...) asks cuGetProcAddress for the base name, calls it, and throws if it fails.
#define DRIVER_NAMED(Pointer, name)                           \
  ([]() -> auto& {                                            \
    static constinit ::sim::DriverFunction<Pointer> it{name}; \
    return it;                                                \
  }())
#define DRIVER(name) DRIVER_NAMED(decltype(&::name), #name)

// The body of a runtime call that is just one driver call.
#define FORWARD(name, ...) \
  return ::sim::with_context([&] { DRIVER_NAMED(decltype(&::name), #name)(__VA_ARGS__); })
