// A library that hands out the functions of a future driver: it is linked to them, or looks past itself.
#include <cstring>

#include <dlfcn.h>

#include "newer_calls.h"

extern "C" void* find(const char* name) {
#ifdef LINKED
  return std::strcmp(name, "cuTileRun") == 0 ? reinterpret_cast<void*>(cuTileRun)
                                             : reinterpret_cast<void*>(cuStreamRecord);
#else
  return dlsym(RTLD_NEXT, name);
#endif
}
