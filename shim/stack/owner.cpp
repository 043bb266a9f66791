// Whose code each frame is, so that the user's own line stands out.
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>
#include <mutex>
#include <set>

#include <fmt/core.h>
#include <fnmatch.h>

#include "base/options.h"
#include "base/per_process.h"
#include "base/text.h"
#include "stack/libraries.h"
#include "stack/loader.h"
#include "stack/model.h"
#include "stack/names.h"
#include "stack/stack.h"

namespace cudatrace::stack {
namespace {

using Texts = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Texts starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool contains_any(std::string_view text, Texts parts) {
  return std::ranges::any_of(parts, [&](auto part) { return contains(text, part); });
}

// Inductor names a file "c" and a hash, in a folder named after the hash's start, wherever its cache is.
bool is_named_by_inductor(std::string_view path) {
  constexpr std::size_t kNameLength = 52;
  const std::string_view name = file_name(path);
  return name.starts_with('c') && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567") == kNameLength &&
         path.ends_with(fmt::format("/{}/{}", name.substr(1, 2), name));
}

// Numba and NVIDIA's bindings stand between the user's line and the driver, wherever they were installed.
bool is_python_binding(std::string_view path) {
  return contains(path, "/numba_cuda/numba/cuda/") ||
         (contains_any(path, {"/cuda/bindings/", "/cuda/core/"}) && contains(path, ".cpython-"));
}

// Names as pip spells them, as they are imported, and as a library's file has them all come to the same.
std::string plain_name(std::string_view name) {
  std::string plain = lower_case(name.substr(0, name.find_first_of("./")));
  std::ranges::replace(plain, '-', '_');
  return plain.starts_with("lib") ? plain.substr(3) : plain;
}

// Whether the user has claimed the package that holds this file, or this library.
bool is_claimed(std::string_view path) {
  constexpr std::string_view kPackages = "-packages/";
  const std::vector<std::string>& claims = options().own_packages.list;
  if (claims.empty()) return false;
  const std::size_t packages = path.rfind(kPackages);
  const std::string package =
      packages != std::string_view::npos ? plain_name(path.substr(packages + kPackages.size())) : "";
  const std::string library = contains(file_name(path), ".so") ? plain_name(file_name(path)) : "";
  return std::ranges::any_of(claims, [&](const std::string& claim) {
    const std::string pattern = plain_name(claim);
    const auto matches = [&](const std::string& name) {
      return !name.empty() && fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    return matches(package) || matches(library);
  });
}

bool is_installed_package(std::string_view path) {
  return (contains_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"}) ||
          is_python_binding(path) || is_generated(path)) &&
         !is_claimed(path);
}

Owner owner_of_script(std::string_view file) {
  const bool made_up =
      starts_with_any(file, {"<frozen ", "<eval_with_key", "fx_generated_", "<__array_function__"});
  // Such as venv/bin/vllm, which pip wrote.
  const std::string_view name = file_name(file);
  const bool launcher = file.ends_with(fmt::format("/bin/{}", name)) && !contains(name, ".");
  return made_up || launcher || is_installed_package(file) ? Owner::framework : Owner::user;
}

// Headers whose code is compiled into the user's own binary.
Owner owner_of_source(std::string_view file) {
  if (file.ends_with(".cudafe1.stub.c") ||
      starts_with_any(file_name(file), {"cuda_runtime.h", "cuda_runtime_api.h"}) ||
      contains_any(file, {"-linux/include/", "/include/crt/", "/include/cccl/", "/include/thrust/",
                          "/include/cub/", "/include/cuda/std/", "/nvidia/cu13/include/"})) {
    return Owner::nvidia;
  }
  if (file.starts_with("/usr/include/") || contains_any(file, {"/include/c++/", "/lib/gcc/"})) {
    return Owner::system;
  }
  return is_installed_package(file) ? Owner::framework : Owner::user;
}

bool is_launch_stub(const Frame& frame) { return contains(frame.function, "__device_stub_"); }

// A C function such as cudaMalloc. The user's own cudaCheck has parameters in its name, or a source line.
bool is_library_entry_point(const Frame& frame) {
  if (!frame.file.empty() || contains(frame.function, "(")) return false;
  // The driver is never linked statically, and many names start with "cu".
  const libraries::Library* library = libraries::exporter_of(frame.function);
  return library != nullptr && library->package != libraries::kDriver &&
         frame.function.starts_with(library->symbols) &&
         std::isupper(static_cast<unsigned char>(frame.function[library->symbols.size()])) != 0;
}

Owner owner_of_function(const Frame& frame) {
  const std::string_view name = without_return_type(frame.function);
  if (is_launch_stub(frame) || is_library_entry_point(frame) ||
      starts_with_any(name, {"libcudart_static_", "__cuda", "cudart::", "__nv_", "__sti____cuda",
                             "thrust::", "cub::", "cuda::std::", "cudaLaunchKernel<", "cudaLaunchKernelEx<",
                             "cudaMalloc<", "cudaMallocManaged<"})) {
    return Owner::nvidia;
  }
  if (name == "_start" || starts_with_any(name, {"std::", "__gnu_cxx::", "__libc_"})) return Owner::system;
  return Owner::user;
}

Owner owner_of_frame(const Frame& frame) {
  if (frame.python) return owner_of_script(frame.file);
  const Owner of_module = owner_of(frame.module);
  if (of_module == Owner::nvidia || of_module == Owner::system) return of_module;
  for (const Owner owner : {owner_of_function(frame), owner_of_source(frame.file)}) {
    if (owner != Owner::user) return owner;
  }
  return of_module;
}

std::string bare_name(std::string_view function) {
  const std::string name = short_name(function);
  return name.substr(0, name.find('<'));
}

// nvcc gives the host a function named as the kernel, at the kernel's line, which only calls the stub.
bool wraps_stub(const Frame& frame, const Frame& stub) {
  const std::string name = bare_name(frame.function);
  if (name.empty() || !is_launch_stub(stub)) return false;
  const std::string stub_name = bare_name(stub.function);
  return stub_name.ends_with("__device_stub_" + name) || stub_name.ends_with("__device_stub__" + name) ||
         contains(stub_name, fmt::format("{}{}", name.size(), name));
}

// Code that was compiled from a string, other than at a prompt or in a notebook's cell.
bool is_nameless(const Frame& frame) {
  return frame.python && frame.file.starts_with('<') &&
         !starts_with_any(frame.file, {"<stdin", "<console>", "<input>", "<python-input-", "<ipython-input-",
                                       "<timed ", "<magic-", "<cell", "<command-"});
}

// Nameless code that a framework calls is the framework's, except that `python -c` gives the user's whole
// program the same name. Then no code of the user's with another name lies further out.
void disown_generated_code(std::vector<Frame>& frames) {
  const Frame* caller = nullptr;
  const Frame* users = nullptr;
  for (std::size_t i = frames.size(); i-- > 0;) {
    Frame& frame = frames[i];
    if (!frame.python) continue;
    if (is_nameless(frame) && caller != nullptr && caller->owner == Owner::framework &&
        ((users != nullptr && users->file != frame.file) || caller->file == frame.file ||
         is_generated(caller->file) || libraries::has(caller->file, libraries::runs_made_code))) {
      frame.owner = Owner::framework;
    }
    caller = &frame;
    if (frame.owner == Owner::user) users = &frame;
  }
}

struct RuntimeHolders {
  std::mutex mutex;
  std::set<std::string> paths;
  std::set<std::pair<std::string, std::uint64_t>> calls;  // of cudart, by the program
};

constinit PerProcess<RuntimeHolders> runtime_holders;

bool holds_runtime(const std::string& module) {
  const std::lock_guard lock(runtime_holders->mutex);
  return runtime_holders->paths.contains(module);
}

// Where a frame is known to call a static cudart, that file's frames further in are cudart's.
bool disown_called_runtime(std::vector<Frame>& frames) {
  const std::lock_guard lock(runtime_holders->mutex);
  const auto caller = std::ranges::find_if(frames, [](const Frame& each) {
    return runtime_holders->calls.contains({each.module, each.offset});
  });
  if (caller == frames.end()) return false;
  for (auto inner = frames.begin(); inner != caller; ++inner) {
    if (inner->module == caller->module) inner->owner = Owner::nvidia;
  }
  return true;
}

// nvcc links cudart after the user's objects. So in a stripped file, cudart's frames are the inner
// ones that all lie above every frame of that file further out.
void disown_stripped_runtime(std::vector<Frame>& frames) {
  if (frames.empty() || frames[0].owner != Owner::user || !holds_runtime(frames[0].module)) return;
  const auto elsewhere = [&](const Frame& frame) {
    return frame.module != frames[0].module || !frame.function.empty();
  };
  const auto end = std::ranges::find_if(frames, elsewhere);
  const auto by_offset = [](const Frame& one, const Frame& other) { return one.offset < other.offset; };
  // The driver is never called from the API function itself.
  for (std::ptrdiff_t inner = 2; inner < end - frames.begin(); ++inner) {
    const auto split = frames.begin() + inner;
    if (by_offset(*std::max_element(split, end, by_offset),
                  *std::min_element(frames.begin(), split, by_offset))) {
      std::for_each(frames.begin(), split, [](Frame& frame) { frame.owner = Owner::nvidia; });
      return;
    }
  }
}

}  // namespace

void note_runtime_in(const std::string& module) {
  const std::lock_guard lock(runtime_holders->mutex);
  runtime_holders->paths.insert(module);
}

bool is_generated(std::string_view path) {
  for (const char* variable : {"TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"}) {
    const char* folder = std::getenv(variable);
    if (folder == nullptr || *folder == '\0' || !path.starts_with(folder)) continue;
    // Generated files lie in subfolders; the variable may well name the folder of the user's script.
    if (contains(path.substr(std::min(path.size(), std::string_view(folder).size() + 1)), "/")) return true;
  }
  return is_named_by_inductor(path) ||
         contains_any(path, {"/.triton/", "/torchinductor_", "/__triton_launcher", "/torch_compile_cache/"});
}

void note_runtime_call(const std::string& module, std::uint64_t offset) {
  const std::lock_guard lock(runtime_holders->mutex);
  runtime_holders->calls.emplace(module, offset);
}

Owner owner_of(std::string_view module) {
  if (module.empty()) return Owner::system;
  const libraries::Library* known = libraries::find(module);
  if (known != nullptr && known->owner != Owner::framework) return known->owner;
  if (is_claimed(module)) return Owner::user;
  const bool of_distribution = contains(file_name(module), ".so") &&
                               starts_with_any(module, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"});
  return known != nullptr || of_distribution || is_installed_package(module) ? Owner::framework : Owner::user;
}

void assign_owners(std::vector<Frame>& frames) {
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const bool wrapper = i > 0 && wraps_stub(frames[i], frames[i - 1]);
    frames[i].owner = wrapper ? Owner::nvidia : owner_of_frame(frames[i]);
  }
  // The executable's entry point, which has no name once stripped.
  if (frames.size() > 1 && frames[frames.size() - 2].function == "__libc_start_main" &&
      !frames.back().python) {
    frames.back().owner = Owner::system;
  }
  // What a statically linked cudart calls inside its own binary is cudart too, named or not.
  for (std::size_t i = frames.size(); i-- > 1;) {
    Frame& callee = frames[i - 1];
    if (frames[i].owner == Owner::nvidia && callee.module == frames[i].module && callee.function.empty()) {
      callee.owner = Owner::nvidia;
    }
  }
  if (!disown_called_runtime(frames)) disown_stripped_runtime(frames);
  disown_generated_code(frames);
  const FrameRange rewritten = rewritten_frames(frames);
  for (std::size_t i = rewritten.begin; i < rewritten.end; ++i) {
    if (frames[i].owner == Owner::user) frames[i].owner = Owner::framework;
  }
}

void disown_launch_wrapper(std::vector<Frame>& frames, std::string_view kernel) {
  const auto first =
      std::ranges::find_if(frames, [](const Frame& frame) { return frame.owner != Owner::nvidia; });
  if (first != frames.end() && !first->python && !kernel.empty() && first->function == kernel) {
    first->owner = Owner::nvidia;
  }
}

const Frame* own_frame(const std::vector<Frame>& frames) {
  for (const Owner owner : {Owner::user, Owner::framework, Owner::system}) {
    if (const Frame* model = owner == Owner::framework ? model_frame(frames) : nullptr) return model;
    const auto found = std::ranges::find_if(frames, [&](const Frame& frame) { return frame.owner == owner; });
    if (found != frames.end()) return &*found;
  }
  return nullptr;
}

std::string place(const Frame& frame) {
  if (!frame.file.empty() && frame.line > 0) return fmt::format("{}:{}", file_name(frame.file), frame.line);
  if (frame.python) return std::string(file_name(frame.file));
  if (frame.module.empty()) return fmt::format("{:#x}", frame.offset);
  return fmt::format("{}+{:#x}", file_name(frame.module), frame.offset);
}

}  // namespace cudatrace::stack
