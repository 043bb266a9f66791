#include "state/modules.h"

#include <cstring>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/loaded.h"
#include "base/per_process.h"
#include "driver/driver.h"
#include "state/loaded_functions.h"
#include "state/thread.h"

namespace cudatrace::state {
namespace {

constexpr std::size_t kMostKernelBytes = 16 << 20;  // past it, new kernels go unnamed
// Past it, they go without their module, so that making the same code again and again adds nothing.
constexpr std::size_t kMostKernelBytesWithModules = kMostKernelBytes / 2;
constexpr std::size_t kModuleBytes = 512;  // about what a record with its facts takes
constexpr int kFirstDriverWithNames = 12030;

struct LoadedModule {
  std::shared_ptr<const Module> module;
  CUcontext context = nullptr;  // null for a library, which belongs to none
  std::vector<CUfunction> functions;
};

struct Function {
  HandleKind kind = HandleKind::function;
  const void* module = nullptr;
  std::string mangled_name;  // kept only where the driver cannot be asked
  const Kernel* kernel = nullptr;
};

// A module counts by where its code is, so that loading the same code again adds no record.
struct KernelOrder {
  static auto key(const Kernel& kernel) {
    const Module* module = kernel.module.get();
    const void* code = module == nullptr ? nullptr : module->early_facts ? module : module->image;
    return std::tuple_cat(std::tie(kernel.mangled_name, kernel.file, kernel.parameters),
                          std::tuple(code, module != nullptr));
  }
  bool operator()(const Kernel& one, const Kernel& other) const { return key(one) < key(other); }
};

struct Modules {
  std::mutex mutex;
  std::unordered_map<const void*, LoadedModule> modules;
  std::unordered_map<CUfunction, Function> functions;
  std::map<Kernel, CUfunction, KernelOrder> kernels;  // with the last handle of each
  std::size_t kernel_bytes = 0;
  Kernel unnamed{.name = "(unnamed kernel)"};
};

constinit PerProcess<Modules> all;
constinit std::atomic<std::uint64_t> generation = 0;  // changes when a function handle may be reused

void add_locked(CUfunction handle, Function function) {
  const auto module = all->modules.find(function.module);
  if (module == all->modules.end()) return;
  if (all->functions.emplace(handle, std::move(function)).second) module->second.functions.push_back(handle);
}

// Forgets a module's functions. The threads' caches also drop those of modules that we never saw.
void drop_functions(const LoadedModule& module) {
  for (CUfunction function : module.functions) all->functions.erase(function);
  ++generation;
}

// Fills in the name and, for a handle that no hook saw, the kind.
bool identify(CUfunction handle, Function& function) {
  const char* name = nullptr;
  if (function.kind == HandleKind::function && CT_DRIVER(cuFuncGetName)(&name, handle) != CUDA_SUCCESS) {
    name = nullptr;
  }
  if (name == nullptr &&
      CT_DRIVER(cuKernelGetName)(&name, reinterpret_cast<CUkernel>(handle)) == CUDA_SUCCESS) {
    function.kind = HandleKind::kernel;
  }
  if (name != nullptr) function.mangled_name = name;
  return !function.mangled_name.empty();
}

std::vector<Parameter> parameters_of(CUfunction handle, HandleKind kind) {
  std::vector<Parameter> parameters;
  for (std::size_t offset = 0, size = 0;;) {
    const CUresult result = kind == HandleKind::kernel
                                ? CT_DRIVER(cuKernelGetParamInfo)(reinterpret_cast<CUkernel>(handle),
                                                                  parameters.size(), &offset, &size)
                                : CT_DRIVER(cuFuncGetParamInfo)(handle, parameters.size(), &offset, &size);
    if (result != CUDA_SUCCESS) return parameters;
    parameters.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)});
  }
}

Function function_of(CUfunction handle) {
  const std::lock_guard lock(all->mutex);
  const auto found = all->functions.find(handle);
  return found != all->functions.end() ? found->second : Function{};
}

[[gnu::cold, gnu::noinline]] const Kernel* learn_kernel(CUfunction handle) {
  Function function = function_of(handle);
  if (function.kernel != nullptr) return function.kernel;
  if (!identify(handle, function)) return nullptr;
  Kernel kernel{.name = stack::demangle(function.mangled_name),
                .mangled_name = function.mangled_name,
                .parameters = parameters_of(handle, function.kind)};
  if (const auto module = find_module(function.module)) {
    kernel.file = module->file();
    kernel.made_at_run_time = kernel.file.empty();
    if (kernel.made_at_run_time) kernel.file = path_at(module->caller);
    kernel.module = module;
  }

  const std::lock_guard lock(all->mutex);
  auto stored = all->kernels.find(kernel);
  if (stored == all->kernels.end() && all->kernel_bytes > kMostKernelBytesWithModules) {
    kernel.module = nullptr;
    stored = all->kernels.find(kernel);
  }
  if (stored == all->kernels.end()) {
    if (all->kernel_bytes > kMostKernelBytes) return &all->unnamed;
    all->kernel_bytes += 2 * sizeof(Kernel) + kernel.name.size() + kernel.mangled_name.size() +
                         kernel.file.size() + (kernel.module && kernel.made_at_run_time ? kModuleBytes : 0);
    stored = all->kernels.emplace(std::move(kernel), handle).first;
  }
  stored->second = handle;
  if (const auto known = all->functions.find(handle); known != all->functions.end()) {
    known->second.kernel = &stored->first;
  }
  return &stored->first;
}

}  // namespace

std::shared_ptr<const Module> Module::from_image(const void* image, const void* caller) {
  auto module = std::make_shared<Module>(Module{image, caller});
  if (image != nullptr && !loaded_file_at(image)) module->early_facts = machine::read_image(image);
  return module;
}

std::shared_ptr<const machine::ImageFacts> Module::facts() const {
  if (early_facts) return early_facts;
  if (!path.empty()) return machine::read_image_file(path);
  return image != nullptr ? machine::read_image(image) : nullptr;
}

std::string Module::file() const { return !path.empty() || early_facts ? path : path_at(image); }

void add_module(const void* handle, std::shared_ptr<const Module> module, CUcontext context) {
  const std::lock_guard lock(all->mutex);
  LoadedModule& loaded = all->modules[handle];
  if (loaded.module == module) return;
  if (loaded.module) drop_functions(loaded);
  loaded = {std::move(module), context};
}

std::shared_ptr<const Module> find_module(const void* handle) {
  const std::lock_guard lock(all->mutex);
  const auto found = all->modules.find(handle);
  return found != all->modules.end() ? found->second.module : nullptr;
}

void remove_module(const void* handle) {
  const std::lock_guard lock(all->mutex);
  const auto removed = all->modules.extract(handle);
  drop_functions(removed ? removed.mapped() : LoadedModule{});
  // A library's modules go with it. They hold its record too.
  if (!removed || removed.mapped().module.use_count() == 1) return;
  std::erase_if(all->modules, [&](const auto& each) {
    if (each.second.module != removed.mapped().module) return false;
    drop_functions(each.second);
    return true;
  });
}

void remove_modules_of(CUcontext context) {
  const std::lock_guard lock(all->mutex);
  std::erase_if(all->modules, [&](const auto& each) { return each.second.context == context; });
  // A library outlives the context, but the functions made from its kernels do not.
  std::erase_if(all->functions, [](const auto& each) {
    return !all->modules.contains(each.second.module) ||
           (each.second.kind == HandleKind::function && all->modules[each.second.module].context == nullptr);
  });
  for (auto& [handle, module] : all->modules) {
    std::erase_if(module.functions, [](CUfunction function) { return !all->functions.contains(function); });
  }
  ++generation;
}

void add_function(CUfunction handle, HandleKind kind, const void* module, const char* mangled_name) {
  const bool keep_name = driver::version() < kFirstDriverWithNames;
  const std::lock_guard lock(all->mutex);
  add_locked(handle, {kind, module, keep_name ? mangled_name : ""});
}

void add_function_of_kernel(CUfunction handle, CUkernel kernel) {
  Function function = function_of(reinterpret_cast<CUfunction>(kernel));
  function.kind = HandleKind::function;
  const std::lock_guard lock(all->mutex);
  add_locked(handle, std::move(function));
}

HandleKind kind_of(CUfunction handle) { return function_of(handle).kind; }

std::shared_ptr<const Module> module_of(CUfunction handle) { return find_module(function_of(handle).module); }

[[gnu::hot]] const Kernel* kernel_of(CUfunction handle) {
  Thread& thread = Thread::current();
  if (const std::uint64_t now = generation; thread.kernels_generation != now) {
    thread.kernels.clear();
    thread.kernels_generation = now;
  }
  if (const auto cached = thread.kernels.find(handle); cached != thread.kernels.end()) return cached->second;
  const Kernel* kernel = handle != nullptr ? learn_kernel(handle) : nullptr;
  if (kernel == nullptr) return nullptr;
  thread.kernels.emplace(handle, kernel);
  note_loaded(*kernel, handle);
  return kernel;
}

CUfunction last_handle_of(const Kernel& kernel) {
  const std::lock_guard lock(all->mutex);
  const auto found = all->kernels.find(kernel);
  return found != all->kernels.end() ? found->second : nullptr;
}

std::optional<int> function_attribute(CUfunction handle, CUfunction_attribute attribute, int device) {
  Function function = function_of(handle);
  if (handle == nullptr || !identify(handle, function)) return std::nullopt;
  int value = 0;
  const CUresult result =
      function.kind == HandleKind::kernel
          ? CT_DRIVER(cuKernelGetAttribute)(&value, attribute, reinterpret_cast<CUkernel>(handle), device)
          : CT_DRIVER(cuFuncGetAttribute)(&value, attribute, handle);
  return result == CUDA_SUCCESS ? std::optional(value) : std::nullopt;
}

[[gnu::hot]] std::vector<std::byte> copy_arguments(const Kernel& kernel, void** parameters, void** extra) {
  if (kernel.parameters.empty()) return {};
  std::vector<std::byte> bytes = std::move(Thread::current().spare_arguments);
  bytes.resize(kernel.parameters.back().offset + kernel.parameters.back().size);
  if (parameters != nullptr) {
    for (const Parameter& each : kernel.parameters)
      std::memcpy(&bytes[each.offset], *parameters++, each.size);
    return bytes;
  }
  const void* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<std::size_t*>(extra[1]);
  }
  if (buffer == nullptr) return {};
  std::ranges::fill(bytes, std::byte{});
  std::memcpy(bytes.data(), buffer, std::min(size, bytes.size()));
  return bytes;
}

}  // namespace cudatrace::state
