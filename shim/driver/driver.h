// Calls to the real driver. They bypass the hooks, and never load or initialise CUDA themselves.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include <cuda.h>

namespace cudatrace::driver {

// Names the loaded libcuda by its dlopen handle; null, once it has been unloaded.
void attach(void* handle);
bool attached();
// An exported symbol of the attached driver, or null.
void* symbol(const char* name);
// Where the attached driver was loaded from, or an empty string.
std::string path();
// As cuDriverGetVersion gives it (13000), or 0.
int version();
// Empty if the driver does not tell.
std::optional<int> device_attribute(CUdevice_attribute attribute, CUdevice device);

// "CUDA_ERROR_ILLEGAL_ADDRESS", or "error 1234" for a number that the driver does not know.
std::string error_name(int code);
// The driver's one-line description, or an empty string.
std::string error_text(int code);

// Counts the calls of attach(). A program may unload one driver and try another.
constinit inline std::atomic<unsigned> attachment = 0;

// A driver function, found on first use. One that this driver lacks returns CUDA_ERROR_NOT_FOUND.
template <typename Pointer>
class Function;

template <typename... Arguments>
class Function<CUresult (*)(Arguments...)> {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}

  CUresult operator()(Arguments... arguments) {
    if (const unsigned now = attachment; found_in_ != now) {
      address_ = symbol(name_);
      found_in_ = now;
    }
    void* address = address_;
    if (address == nullptr) return CUDA_ERROR_NOT_FOUND;
    return reinterpret_cast<CUresult (*)(Arguments...)>(address)(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
  std::atomic<unsigned> found_in_ = 0;
};

}  // namespace cudatrace::driver

// CT_DRIVER(cuMemAlloc)(&pointer, size) calls the version of a function that cuda.h declares.
// CT_DRIVER_AS names another version, by its type in cudaTypedefs.h and its exported symbol.
#define CT_DRIVER_AS(Pointer, exported)                                   \
  ([]() -> auto& {                                                        \
    static constinit ::cudatrace::driver::Function<Pointer> it{exported}; \
    return it;                                                            \
  }())
#define CT_DRIVER_STRING(name) #name
#define CT_DRIVER(name) CT_DRIVER_AS(decltype(&::name), CT_DRIVER_STRING(name))
