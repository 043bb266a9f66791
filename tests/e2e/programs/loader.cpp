// Programs that are not linked to CUDA. They load it through plugins, probe for it, or never use it.
#include <cstring>
#include <initializer_list>

#include <dirent.h>
#include <dlfcn.h>

#include "scenario.h"

namespace {

constexpr long kFar = 1L << 42;

template <typename Function>
Function* find_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

void* load(const char* name) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::puts(dlerror());
  return library;
}

int run_plugin(void* library, long offset) { return find_in<int(long)>(library, "plugin_run")(offset); }

int count_entries(const char* folder) {
  DIR* stream = opendir(folder);
  int count = 0;
  while (readdir(stream) != nullptr) ++count;
  closedir(stream);
  return count;
}

}  // namespace

SCENARIO(plugin_faults) {
  SHOW(run_plugin(load(argument()), kFar));  // CAUSE
}

SCENARIO(plugin_runs) {
  SHOW(run_plugin(load(argument()), 0));  // CAUSE
}

SCENARIO(plugin_runs_on_second_gpu) {
  void* library = load(argument());
  SHOW(run_plugin(library, 0));
  find_in<int(int)>(library, "cudaSetDevice")(1);
  SHOW(run_plugin(library, 0));  // CAUSE
}

SCENARIO(plugin_is_loaded_first_and_unused) {
  load(argument());
  SHOW(run_plugin(load("libplugin.so"), 0));
}

SCENARIO(plugin_arrives_later_and_is_unused) {
  void* healthy = load("libplugin.so");
  SHOW(run_plugin(healthy, 0));
  load(argument());
  SHOW(run_plugin(healthy, 0));
}

SCENARIO(plugin_is_reloaded) {
  for (int round = 0; round < 3; ++round) {
    void* library = load("libplugin.so");
    SHOW(run_plugin(library, 0));
    SHOW(dlclose(library));
    SHOW(dlopen("libplugin.so", RTLD_NOW | RTLD_NOLOAD) != nullptr);
  }
}

SCENARIO(plugin_is_closed_before_fault) {
  void* library = load("libplugin.so");
  const auto synchronize = find_in<int()>(load("libcudart.so.13"), "cudaDeviceSynchronize");
  find_in<void(long)>(library, "plugin_launch")(kFar);  // CAUSE
  dlclose(library);
  SHOW(synchronize());
}

SCENARIO(two_runtimes) {
  void* newer = load("libplugin.so");
  void* older = load("libplugin_cudart12.so");
  for (void* library : {newer, older, newer, older})
    SHOW(find_in<int()>(library, "plugin_runtime_version")());
  for (void* library : {newer, older}) SHOW(find_in<int(int)>(library, "plugin_set_device")(0));
  SHOW(find_in<long()>(older, "plugin_count_edges")());
  SHOW(find_in<int(int)>(older, "plugin_set_device")(6));  // CAUSE
  SHOW(find_in<int()>(newer, "cudaGetLastError")());
  SHOW(find_in<int()>(older, "cudaGetLastError")());
}

// The argument is a copy of cudart, as `import torch` brings one.
SCENARIO(global_runtime_comes_later) {
  void* early = load("libplugin.so");
  SHOW(find_in<int(int)>(early, "plugin_set_device")(0));
  void* global = dlopen(argument(), RTLD_NOW | RTLD_GLOBAL);
  SHOW(find_in<int(int)>(load("libplugin_ptx.so"), "plugin_set_device")(0));
  SHOW(find_in<int(int)>(early, "plugin_set_device")(6));  // CAUSE
  for (void* library : {global, early}) SHOW(find_in<int()>(library, "cudaGetLastError")());
}

SCENARIO(driver_entry_point_from_runtime) {
  using Lookup = int(const char*, void**, unsigned long long, int*);
  void* library = load("libplugin.so");
  void* allocate = nullptr;
  void* block = nullptr;
  run_plugin(library, 0);
  SHOW(find_in<Lookup>(library, "cudaGetDriverEntryPoint")("cuMemAlloc", &allocate, 0, nullptr));
  SHOW(reinterpret_cast<int (*)(void**, size_t)>(allocate)(&block, size_t{3} << 40));  // CAUSE
}

SCENARIO(probes_for_cuda) {
  for (const char* name : {"cuInit", "cudaMalloc", "cuGetProcAddress_v2", "__cudaRegisterFatBinary"}) {
    SHOW(dlsym(RTLD_DEFAULT, name) != nullptr);
    SHOW(dlerror() != nullptr);
    SHOW(dlsym(RTLD_NEXT, name) != nullptr);
    SHOW(dlsym(dlopen(nullptr, RTLD_NOW), name) != nullptr);
    SHOW(dlsym(load("libm.so.6"), name) != nullptr);
  }
  SHOW(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr);
}

SCENARIO(probe_beside_private_cuda) {
  SHOW(run_plugin(load("libplugin.so"), 0));
  SHOW(dlsym(RTLD_DEFAULT, "cudaMalloc") != nullptr);
  SHOW(dlsym(RTLD_DEFAULT, "cuInit") != nullptr);
}

SCENARIO(libraries_are_loaded_beside_cuda) {
  void* plugin = load("libplugin.so");
  run_plugin(plugin, 0);
  for (int index = 0; argument(index) != nullptr; ++index) SHOW(load(argument(index)) != nullptr);
  SHOW(run_plugin(plugin, 0));
}

SCENARIO(library_loads_its_neighbours) {
  void* library = load("libopener.so");
  SHOW(find_in<bool(const char*)>(library, "opener_finds")("libneighbour.so"));
  SHOW(find_in<bool(const char*)>(library, "opener_finds")("$ORIGIN/private/libneighbour.so"));
  SHOW(find_in<bool()>(library, "opener_finds_itself")());
}

SCENARIO(no_cuda_at_all) {
  SHOW(dlsym(load("libm.so.6"), "cos") != nullptr);
  SHOW(dlerror() != nullptr);
  in_child([] {});
  SHOW(count_entries("/proc/self/task"));
  SHOW(count_entries("/proc/self/fd"));
}

// Shows which file supplies the function that raises C++ exceptions, as a later extension would find it.
SCENARIO(owner_of_exceptions) {
  Dl_info info{};
  dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &info);
  std::puts(std::strrchr(info.dli_fname, '/') + 1);
}
