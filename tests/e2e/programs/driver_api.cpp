// Programs that use the driver API, through each way of finding its functions.
#include <cstdlib>
#include <string>
#include <thread>

#include <cuda.h>
#include <dlfcn.h>

#include "scenario.h"
#include "store_ptx.h"

namespace {

constexpr long kFar = 1L << 42;

CUcontext start() {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  return context;
}

// The kernel and its arguments, in the current context.
struct Store {
  explicit Store(long at) : offset(at) {
    cuModuleLoadData(&module, store_ptx().c_str());
    cuModuleGetFunction(&function, module, "store");
    cuMemAlloc(&out, 4096);
  }

  CUresult launch(decltype(&cuLaunchKernel) through = cuLaunchKernel) {
    void* arguments[] = {&out, &offset};
    return through(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  }

  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr out = 0;
  long offset;
};

void* find_function(const std::string& route, const std::string& name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = nullptr;
  if (route == "dlsym") return dlsym(library, name.c_str());
  if (route == "dlsym-per-thread") return dlsym(library, (name + "_ptsz").c_str());
  if (route == "dlsym-default") return dlsym(RTLD_DEFAULT, name.c_str());
  if (route == "dlsym-next") return dlsym(RTLD_NEXT, name.c_str());
  if (route == "proc-address") cuGetProcAddress(name.c_str(), &function, 12000, 0, nullptr);
  if (route == "proc-address-per-thread") {
    cuGetProcAddress(name.c_str(), &function, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr);
  }
  if (route == "old-proc-address") {
    void* lookup = nullptr;
    cuGetProcAddress("cuGetProcAddress", &lookup, 11030, 0, nullptr);
    reinterpret_cast<CUresult (*)(const char*, void**, int, cuuint64_t)>(lookup)(name.c_str(), &function,
                                                                                 11030, 0);
  }
  return function;
}

}  // namespace

SCENARIO(fault_through_route) {
  start();
  void* found = find_function(argument(), "cuLaunchKernel");
  const auto launch = argument() == std::string("linked")
                          ? cuLaunchKernel
                          : reinterpret_cast<decltype(&cuLaunchKernel)>(found);
  Store good(0), bad(kFar);
  good.launch(launch);
  bad.launch(launch);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(fault_with_packed_arguments) {
  start();
  Store store(kFar);
  long packed[] = {static_cast<long>(store.out) + 400, kFar};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  cuLaunchKernel(store.function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(fault_in_created_context) {
  CUcontext first = nullptr, second = nullptr;
  cuInit(0);
  cuCtxCreate(&first, nullptr, 0, 0);
  Store(0).launch();
  SHOW(cuCtxDestroy(first));
  cuCtxCreate(&second, nullptr, 0, 0);
  Store(kFar).launch();  // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(use_after_unmap) {
  start();
  Store store(0);
  constexpr size_t kBytes = 4 << 20;
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  cuMemAddressReserve(&store.out, kBytes, 0, 0, 0);
  cuMemCreate(&memory, kBytes, &properties, 0);
  cuMemMap(store.out, kBytes, 0, memory, 0);
  cuMemSetAccess(store.out, kBytes, &access, 1);
  store.launch();
  SHOW(cuCtxSynchronize());
  cuMemUnmap(store.out, kBytes);  // RELATED
  store.launch();                 // CAUSE
  SHOW(cuCtxSynchronize());
}

SCENARIO(thread_without_context) {
  start();
  std::thread([] {
    CUdeviceptr block = 0;
    SHOW(cuMemAlloc(&block, 4096));  // CAUSE
  }).join();
}

SCENARIO(init_with_flags) {
  SHOW(cuInit(5));  // CAUSE
}

SCENARIO(init_alone) {
  SHOW(cuInit(0));  // CAUSE
}

SCENARIO(driver_ordinal) {
  CUdevice device = 0;
  cuInit(0);
  SHOW(cuDeviceGet(&device, 6));  // CAUSE
}

SCENARIO(load_ptx) {
  start();
  CUmodule module = nullptr;
  SHOW(cuModuleLoadData(&module, store_ptx(argument(0), argument(1)).c_str()));  // CAUSE
}

SCENARIO(load_garbage) {
  start();
  CUmodule module = nullptr;
  const char garbage[256] = "\177ELF, and then nothing of the kind";
  SHOW(cuModuleLoadData(&module, garbage));  // CAUSE
}

// As cuSPARSELt does, it tries an image for another GPU before the one that fits.
SCENARIO(healthy_load_is_tried_and_dropped) {
  start();
  CUmodule module = nullptr;
  cuModuleLoadData(&module, store_ptx("8.6", "sm_100a").c_str());
  SHOW(Store(0).launch());
  SHOW(cuCtxSynchronize());
}

SCENARIO(refused_load_has_no_fallback) {
  start();
  CUmodule module = nullptr;
  const std::string image = store_ptx("8.6", "sm_100a");
  const CUresult result = cuModuleLoadData(&module, image.c_str());  // CAUSE
  const char* name = nullptr;
  if (argument() == std::string("exits")) return;
  cuGetErrorName(result, &name);
  if (argument() == std::string("aborts")) std::abort();
  SHOW(Store(0).launch());
}

SCENARIO(fault_then_release) {
  start();
  Store store(kFar);
  store.launch();  // CAUSE
  cuDevicePrimaryCtxRelease(0);
}

SCENARIO(healthy_probes) {
  CUdevice device = 0;
  CUmemorytype type{};
  cuInit(0);
  SHOW(cuCtxGetDevice(&device));
  start();
  SHOW(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&type)));
  SHOW(find_function("proc-address", "cuNoSuchCall") != nullptr);
  SHOW(Store(0).launch());
}

SCENARIO(healthy_modules_come_and_go) {
  start();
  for (int i = 0; i < 20; ++i) {
    Store store(0);
    store.launch();
    cuCtxSynchronize();
    SHOW(cuModuleUnload(store.module));
  }
}

// At version 13000 this name stands for a function with another signature.
SCENARIO(healthy_versioned_lookup) {
  CUcontext context = start();
  Store(0).launch();
  void* function = nullptr;
  cuGetProcAddress("cuCtxGetDevice", &function, 13000, 0, nullptr);
  cuCtxSetCurrent(nullptr);
  CUdevice device = -1;
  SHOW(reinterpret_cast<decltype(&cuCtxGetDevice_v2)>(function)(&device, context));
  SHOW(device);
}

// The tracer must not have initialised CUDA, or made a context, behind the program's back.
SCENARIO(nothing_is_initialised) {
  int version = 0, active = -1;
  unsigned flags = 0;
  CUcontext context = nullptr;
  cuDriverGetVersion(&version);
  SHOW(cuCtxGetCurrent(&context));
  cuInit(0);
  cuDevicePrimaryCtxGetState(0, &flags, &active);
  SHOW(active);
}

SCENARIO(unknown_entry_point) {
  using Future = CUresult (*)(double*, int, int, int, int, int, int, double);
  start();
  Store bad(kFar);
  double sum = 0;
  SHOW(reinterpret_cast<Future>(find_function(argument(), "cuLaunchFromFuture"))(&sum, 1, 2, 3, 4, 5, 6,
                                                                                 1000.0));
  SHOW(sum);
  bad.launch();  // CAUSE
  SHOW(cuCtxSynchronize());
}
