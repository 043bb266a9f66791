// The facts that maintainers ask for, as rows.
#pragma once

#include <array>

#include "row.h"

namespace cudatrace::doctor {

// They make the driver ignore machine code or PTX. The doctor reports them, and checks without them.
constexpr std::array kJitVariables = {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_PTX_JIT",
                                      "CUDA_DISABLE_JIT"};

// The system, the driver, the libraries on the search path and the variables. Where CUDA did not
// start, the last row says why.
Rows machine_rows(const Inventory& inventory, bool driver_answered);

// What NVML says of a GPU. NVML can hang on a broken one, so this belongs in a child process.
Rows health_rows(const Gpu& gpu);

}  // namespace cudatrace::doctor
