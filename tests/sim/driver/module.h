// Modules and their functions, which belong to a context; libraries and their kernels, which do not.
#pragma once

#include <map>
#include <set>

#include "behaviour.h"
#include "image.h"

struct CUmod_st {};
struct CUlib_st {};
struct CUfunc_st {};
struct CUkern_st {};

namespace sim {

struct Variable {
  CUdeviceptr address;
  size_t bytes;
};

struct Function;

// A library doubles as the module that it loads.
struct Module : CUmod_st, CUlib_st {
  std::vector<Code> image;
  const Context* context = nullptr;  // null for a library
  std::set<CUdevice> loaded_on;
  std::map<std::string, Function*> functions;
  std::vector<std::string> entries;  // known only for bare PTX; other code has whatever is asked for
  std::map<std::string, Variable> variables;
};

struct Function : CUfunc_st, CUkern_st {
  std::string name;
  const Behaviour* behaviour = nullptr;
  Module* module = nullptr;
  Function* kernel = nullptr;    // for a library's function, the CUkernel that it came from
  Function* function = nullptr;  // for a CUkernel, its CUfunction
  int max_dynamic_shared_bytes = 0;
};

// Takes a CUfunction or, as launches do, a CUkernel. Loads its code on the device if need be.
Function& launchable(const void* handle, CUdevice device);
void unload_modules_of(const Context& context);

}  // namespace sim
