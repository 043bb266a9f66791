#include "module.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <sstream>

#include "memory.h"

namespace sim {
namespace {

void load_on(Module& module, CUdevice device) {
  if (module.loaded_on.contains(device)) return;
  load_code(module.image, device_at(device));
  module.loaded_on.insert(device);
}

std::vector<std::string> entries_in(const char* ptx) {
  std::vector<std::string> names;
  std::istringstream words(ptx);
  for (std::string word; words >> word;) {
    if (word == ".entry" && words >> word) names.push_back(word.substr(0, word.find('(')));
  }
  return names;
}

// Only those that are declared as `.global .align N .b8 NAME[BYTES];`.
std::map<std::string, Variable> variables_in(const char* ptx) {
  std::map<std::string, Variable> variables;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    char name[64] = {};
    size_t bytes = 0;
    if (std::sscanf(line.c_str(), ".global .align %*u .b8 %63[^[][%zu];", name, &bytes) == 2)
      variables[name] = {allocate_variable(bytes), bytes};
  }
  return variables;
}

Module* load_module(const void* data) {
  Context& context = healthy_context();
  const std::vector<Code> image = read_image(data);
  load_code(image, device_at(context.device));
  wait_until_idle(context);  // a real load can also wait behind a running kernel
  Module& module = create<Module>() = {.image = image, .context = &context, .loaded_on = {context.device}};
  if (image.front().bare_text) {
    module.entries = entries_in(static_cast<const char*>(data));
    module.variables = variables_in(static_cast<const char*>(data));
  }
  return &module;
}

void unload(const Module& module) {
  destroy_if<Function>([&](const Function& function) { return function.module == &module; });
  destroy<Module>(&module);
}

Function& new_function(Module& module, const char* name) {
  const Behaviour& behaviour = behaviour_of(name);
  return create<Function>() = {.name = name,
                               .behaviour = &behaviour,
                               .module = &module,
                               .max_dynamic_shared_bytes = kSharedBytes - behaviour.static_shared_bytes};
}

Function& function_named(Module& module, const char* name) {
  require(module.entries.empty() || std::ranges::count(module.entries, name) != 0, CUDA_ERROR_NOT_FOUND);
  Function*& function = module.functions[name];
  if (function != nullptr) return *function;
  function = &new_function(module, name);
  if (module.context == nullptr) {
    function->kernel = &new_function(module, name);
    function->kernel->function = function;
  }
  return *function;
}

// The cuFunc and cuKernel calls each refuse the other's handles.
Function& function_at(CUfunction handle) {
  auto& function = lookup<Function>(handle);
  require(function.function == nullptr, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

Function& function_at(CUkernel handle) {
  Function* function = lookup<Function>(handle).function;
  require(function != nullptr, CUDA_ERROR_INVALID_HANDLE);
  return *function;
}

int attribute_of(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return function.behaviour->max_threads();
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return function.behaviour->static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return function.behaviour->registers;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.max_dynamic_shared_bytes;
    default:
      return 0;
  }
}

void set_attribute(Function& function, CUfunction_attribute attribute, int value) {
  require(attribute < CU_FUNC_ATTRIBUTE_MAX);
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return;
  require(value + function.behaviour->static_shared_bytes <= kSharedBytesOptIn);
  function.max_dynamic_shared_bytes = value;
}

void describe_parameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  require(index < function.behaviour->parameters.size());
  *offset = function.behaviour->parameters[index].offset;
  set_optional(size, function.behaviour->parameters[index].size);
}

}  // namespace

Function& launchable(const void* handle, CUdevice device) {
  auto& given = lookup<Function>(handle);
  load_on(*given.module, device);
  return given.function != nullptr ? *given.function : given;
}

void unload_modules_of(const Context& context) {
  const Handles<Module> modules = the<Handles<Module>>();
  for (const auto& [handle, module] : modules) {
    if (module->context == &context) unload(*module);
  }
}

}  // namespace sim

using namespace sim;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call([&] { *module = load_module(image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return call([&] { *module = load_module(image); });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return call([&] {
    std::ifstream file(path, std::ios::binary);
    require(file.good(), CUDA_ERROR_FILE_NOT_FOUND);
    const std::string image(std::istreambuf_iterator<char>(file), {});
    *module = load_module(image.c_str());
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call([&] { unload(lookup<Module>(module)); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call([&] { *function = &function_named(lookup<Module>(module), name); });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return call([&] {
    const auto& variables = lookup<Module>(module).variables;
    require(variables.contains(name), CUDA_ERROR_NOT_FOUND);
    set_optional(address, variables.at(name).address);
    set_optional(bytes, variables.at(name).bytes);
  });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return call([&] { *count = lookup<Module>(module).entries.size(); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned count, CUmodule handle) {
  return call([&] {
    auto& module = lookup<Module>(handle);
    require(count <= module.entries.size());
    for (unsigned i = 0; i < count; ++i) functions[i] = &function_named(module, module.entries[i].c_str());
  });
}

// Lazy, as by default: a library that does not fit fails only when a kernel is asked for.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return call([&] { *library = &(create<Module>() = {.image = read_image(image)}); });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return call([&] { unload(lookup<Module>(library)); });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return call([&] {
    load_on(lookup<Module>(library), current_context().device);
    *module = &lookup<Module>(library);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return call([&] {
    auto& module = lookup<Module>(library);
    if (module.loaded_on.empty()) load_on(module, current_context().device);
    *kernel = function_named(module, name).kernel;
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return call([&] { *function = &launchable(&function_at(kernel), current_context().device); });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  return call([&] { *library = function_at(kernel).module; });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return call([&] { *module = function_at(function).module; });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return call([&] { *name = function_at(kernel).name.c_str(); });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return call([&] { *name = function_at(function).name.c_str(); });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice) {
  return call([&] { *value = attribute_of(function_at(kernel), attribute); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return call([&] { *value = attribute_of(function_at(function), attribute); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice) {
  return call([&] { set_attribute(function_at(kernel), attribute, value); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call([&] { set_attribute(function_at(function), attribute, value); });
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  return call([&] { describe_parameter(function_at(kernel), index, offset, size); });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return call([&] { describe_parameter(function_at(function), index, offset, size); });
}
