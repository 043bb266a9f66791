// Makes the calls whose answer depends on which library asks. Its RUNPATH is $ORIGIN/private.
#include <dlfcn.h>

extern "C" {

bool opener_finds(const char* name) {
  void* library = dlopen(name, RTLD_NOW);
  return library != nullptr && dlclose(library) == 0;
}

// Loaded with RTLD_LOCAL, this library is in its own default scope and in nobody else's.
bool opener_finds_itself() { return dlsym(RTLD_DEFAULT, "opener_finds") != nullptr; }

}  // extern "C"
