// The device code that the program has loaded, and the kernels in it.
#pragma once

#include <optional>
#include <string>

#include <cuda.h>

#include "machine/code_check.h"
#include "state/work.h"

namespace cudatrace::state {

// A module or a library, in the driver's sense.
struct Module {
  const void* image = nullptr;
  const void* caller = nullptr;  // the code that loaded it
  std::string path;              // if it was loaded by file name
  // Read at load time from an image that the program may free. A library's own is read when needed.
  std::shared_ptr<const machine::ImageFacts> early_facts;

  static std::shared_ptr<const Module> from_image(const void* image, const void* caller);
  std::shared_ptr<const machine::ImageFacts> facts() const;
  // The file that holds the image; empty if it was made at run time.
  std::string file() const;
};

struct Parameter {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;

  auto operator<=>(const Parameter&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Stored once and never freed, so that work can name its kernel after the module is gone.
struct Kernel {
  std::string name;  // demangled
  std::string mangled_name;
  std::string file;  // holds its code or, if that was made at run time, loaded it
  bool made_at_run_time = false;
  std::vector<Parameter> parameters;     // empty if the driver is too old to tell
  std::shared_ptr<const Module> module;  // null if no hook saw it loaded

  auto operator<=>(const Kernel&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A handle is a CUmodule or a CUlibrary.
void add_module(const void* handle, std::shared_ptr<const Module> module, CUcontext context);
std::shared_ptr<const Module> find_module(const void* handle);
void remove_module(const void* handle);
void remove_modules_of(CUcontext context);

// A launch takes a CUfunction or a CUkernel, and each has query functions of its own.
enum class HandleKind { function, kernel };
void add_function(CUfunction handle, HandleKind kind, const void* module, const char* mangled_name);
// For the CUfunction of a CUkernel.
void add_function_of_kernel(CUfunction handle, CUkernel kernel);
HandleKind kind_of(CUfunction handle);
std::shared_ptr<const Module> module_of(CUfunction handle);

// Null for a handle that the driver does not know. Call it before a fault, which ends all queries.
const Kernel* kernel_of(CUfunction handle);
// The handle that the kernel was last learnt from, which may have gone with its module; or null.
CUfunction last_handle_of(const Kernel& kernel);
std::optional<int> function_attribute(CUfunction handle, CUfunction_attribute attribute, int device);

// Copies a launch's arguments, given in either of the driver's two ways.
std::vector<std::byte> copy_arguments(const Kernel& kernel, void** parameters, void** extra);

// What nvcc's start-up code tells a shared cudart. Before CUDA 12 the driver's hooks never see it.
struct RegisteredKernel {
  std::string name;  // demangled
  std::shared_ptr<const Module> module;
};
void register_fatbin(const void* handle, const void* wrapper);
void register_kernel(const void* handle, const void* host_function, const char* mangled_name);
void unregister_fatbin(const void* handle);
std::optional<RegisteredKernel> find_registered(const void* host_function);

}  // namespace cudatrace::state
