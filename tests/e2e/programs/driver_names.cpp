// Kernels that are looked up under names which their module does not have.
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string_view>
#include <utility>

#include <cuda.h>

#include "scenario.h"

namespace {

CUmodule load() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module,
                   ".version 7.0\n.target sm_75\n.address_size 64\n"
                   ".visible .entry _Z4idlev() { ret; }\n.visible .entry add_rows() { ret; }");
  return module;
}

CUresult launch(CUfunction function) {
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}

}  // namespace

SCENARIO(plain_name_is_launched) {
  CUfunction function = nullptr;
  SHOW(cuModuleGetFunction(&function, load(), "idle"));  // CAUSE
  SHOW(launch(function));
}

SCENARIO(misspelt_name_ends_the_program) {
  CUfunction function = nullptr;
  CUmodule module = load();
  SHOW(cuModuleGetFunction(&function, module, "addRows"));  // CAUSE
  cuModuleUnload(module);
  std::exit(1);
}

SCENARIO(names_are_tried_in_turn) {
  CUfunction function = nullptr;
  CUmodule module = load();
  for (const char* name : {"faster_idle", "idle", "_Z4idlev"}) {
    if (cuModuleGetFunction(&function, module, name) == CUDA_SUCCESS) break;
  }
  SHOW(launch(function));
}

SCENARIO(another_kernel_is_looked_up_too) {
  CUfunction first = nullptr;
  CUfunction second = nullptr;
  CUmodule module = load();
  SHOW(cuModuleGetFunction(&first, module, "add_row"));  // CAUSE
  SHOW(cuModuleGetFunction(&second, module, "_Z4idlev"));
  SHOW(launch(first));
}

SCENARIO(fallbacks_have_their_own_variables) {
  using Names = std::pair<const char*, const char*>;
  CUmodule module = load();
  for (const auto& [first, second] : {Names("idle", "_Z4idlev"), Names("add_row", "add_rows")}) {
    CUfunction preferred = nullptr;
    CUfunction fallback = nullptr;
    SHOW(cuModuleGetFunction(&preferred, module, first));
    SHOW(cuModuleGetFunction(&fallback, module, second));
    SHOW(launch(preferred != nullptr ? preferred : fallback));
  }
}

// The argument says what the program does after its probes.
SCENARIO(optional_kernels_are_probed) {
  CUmodule module = load();
  CUfunction plain = nullptr;
  CUfunction half = nullptr;
  CUfunction wide = nullptr;
  SHOW(cuModuleGetFunction(&plain, module, "_Z4idlev"));
  SHOW(cuModuleGetFunction(&half, module, "hadd_rows"));
  SHOW(cuModuleGetFunction(&wide, module, "add_rows_w"));
  const std::string_view next = argument();
  if (next == "waits") sleep_ms(5500);
  if (next == "asks about a pointer") {
    CUmemorytype type{};
    SHOW(
        cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&type)));
  }
  if (next != "ends") SHOW(launch(half != nullptr ? half : plain));
}

// The first round fills the tables that remember ended handles.
SCENARIO(module_is_loaded_again_and_again) {
  const auto resident_after_round = [] {
    for (int turn = 0; turn < 6000; ++turn) {
      CUmodule module = load();
      CUfunction function = nullptr;
      cuModuleGetFunction(&function, module, "add_rows");
      launch(function);
      cuCtxSynchronize();
      cuModuleUnload(module);
    }
    long size = 0;
    long pages = 0;
    std::ifstream("/proc/self/statm") >> size >> pages;
    return pages * getpagesize();
  };
  const long warm = resident_after_round();
  SHOW(resident_after_round() - warm < 1 << 20);
}
