// Programs that open NVIDIA's libraries, or plugins that need them, or only ask whether they are there.
#include <initializer_list>
#include <string_view>

#include <dlfcn.h>

#include "scenario.h"

extern "C" [[gnu::weak]] int ncclGetVersion(int* version);
extern "C" [[gnu::weak]] int cublasCreate_v2(void** handle);

namespace {

constexpr int kKnownProperty = 0;
constexpr int kUnknownProperty = 77;

using Property = int(int, int*);

void* load(const char* name, int flags = RTLD_LAZY) {
  void* library = dlopen(name, flags);
  if (library == nullptr) std::puts(dlerror());
  return library;
}

int ask(void* function, int property) {
  int value = 0;
  SHOW(reinterpret_cast<Property*>(function)(property, &value));
  return value;
}

int ask_plugin(void* plugin, int property = kKnownProperty) {
  return ask(dlsym(plugin, "plugin_property"), property);
}

int call(void* plugin, const char* name) { return reinterpret_cast<int (*)()>(dlsym(plugin, name))(); }

}  // namespace

SCENARIO(two_majors) {
  const int flags = std::string_view(argument()) == "now" ? RTLD_NOW : RTLD_LAZY;
  void* newer = load("libuses_cublas13.so", flags | RTLD_GLOBAL);
  void* older = load("libuses_cublas12.so", flags);
  for (void* plugin : {older, newer, older, newer}) SHOW(ask_plugin(plugin));
  ask_plugin(older, kUnknownProperty);  // CAUSE
}

SCENARIO(plugin_is_refused) {
  ask_plugin(load(argument()), kUnknownProperty);  // CAUSE
}

SCENARIO(library_is_looked_up) {
  void* library = load("libcublas.so.12");
  void* function = std::string_view(argument()) == "dlsym"
                       ? dlsym(library, "cublasGetProperty")
                       : dlvsym(library, "cublasGetProperty", "libcublas.so.12");
  SHOW(dlvsym(library, "cublasGetProperty", "libcublas.so.13") != nullptr);
  SHOW(dlerror() != nullptr);
  SHOW(dlsym(library, "cublasDgemm_v2") != nullptr);
  SHOW(ask(function, kUnknownProperty));  // CAUSE
}

SCENARIO(global_copy_arrives_before_the_first_call) {
  void* plugin = load("libuses_cublas13.so");
  ask_plugin(plugin);
  load("libnccl-0123abcd.so.2", RTLD_LAZY | RTLD_GLOBAL);
  for (int round = 0; round < 2; ++round) SHOW(call(plugin, "plugin_nccl_version"));
}

SCENARIO(deep_binding) {
  load("libnccl-0123abcd.so.2", RTLD_LAZY | RTLD_GLOBAL);
  void* plugin = load("libuses_cublas13.so", RTLD_LAZY | RTLD_DEEPBIND);
  for (const char* way : {"plugin_nccl_version", "plugin_looks_up_nccl"}) SHOW(call(plugin, way));
}

SCENARIO(majors_take_turns) {
  for (const char* name : {"libuses_cublas12.so", "libuses_cublas13.so", "libuses_cublas12.so"}) {
    void* plugin = load(name);
    for (int round = 0; round < 2; ++round) SHOW(ask_plugin(plugin));
    SHOW(dlclose(plugin));
    SHOW(dlopen("libcublas.so.12", RTLD_LAZY | RTLD_NOLOAD) != nullptr);
  }
  ask_plugin(load("libuses_cublas13.so"), kUnknownProperty);  // CAUSE
}

SCENARIO(libraries_are_absent) {
  SHOW(ncclGetVersion != nullptr);
  SHOW(cublasCreate_v2 != nullptr);
  for (const char* name : {"ncclGetVersion", "cublasCreate_v2", "nvrtcVersion", "__nvJitLinkCreate_12_4"}) {
    SHOW(dlsym(RTLD_DEFAULT, name) != nullptr);
    SHOW(dlerror() != nullptr);
  }
  SHOW(dlopen("liblacks_cublas.so", RTLD_NOW) != nullptr);
}

SCENARIO(parts_of_two_releases) {
  void* part = load(argument(0));
  load(argument(1));
  SHOW(reinterpret_cast<int (*)(void*)>(dlsym(part, "cublasLtCreate"))(&part));  // CAUSE
}
