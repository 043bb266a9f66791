// A plugin that is linked to cuBLAS and NCCL, as a wheel's extension is.
#include <dlfcn.h>

extern "C" {

int cublasGetProperty(int type, int* value);
int ncclGetVersion(int* version);

// A tail call, so that the return address is not in this library.
[[gnu::optimize("O2")]] int plugin_property(int type, int* value) { return cublasGetProperty(type, value); }

int plugin_nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}

int plugin_looks_up_nccl() {
  int version = 0;
  reinterpret_cast<decltype(&ncclGetVersion)>(dlsym(RTLD_DEFAULT, "ncclGetVersion"))(&version);
  return version;
}

}  // extern "C"
