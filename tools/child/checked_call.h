// Driver calls that throw when they fail.
#pragma once

#include <stdexcept>
#include <string>

#include <dlfcn.h>
#include <fmt/core.h>

#include "driver/driver.h"

namespace cudatrace::tools {

struct CallFailed : std::runtime_error {
  CallFailed(const std::string& call, CUresult result)
      : std::runtime_error(fmt::format("{} failed with {} ({})", call, driver::error_name(result),
                                       static_cast<int>(result))),
        code(result) {}
  CUresult code;
};

inline void require_success(const std::string& call, CUresult result) {
  if (result != CUDA_SUCCESS) throw CallFailed(call, result);
}

#define CT_CHECKED(name, ...) ::cudatrace::tools::require_success(#name, CT_DRIVER(name)(__VA_ARGS__))

// Loads libcuda as a program would. False if there is none.
inline bool load_driver() {
  driver::attach(dlopen("libcuda.so.1", RTLD_NOW));
  return driver::attached();
}

}  // namespace cudatrace::tools
