#include "machine/code_owner.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "base/loaded.h"
#include "base/text.h"
#include "machine/cuda_library.h"
#include "machine/library_search.h"
#include "stack/stack.h"

namespace cudatrace::machine {
namespace {

// Triton keeps its cubins, and the launcher that loads them, in a cache folder named after it.
bool is_tritons(std::string_view path) {
  return file_name(path).starts_with("cuda_utils.") || contains(path, "/.triton/") ||
         (contains(path, "/triton/") && !contains(path, "/tritonserver/"));
}

// "12.6.85" gives 12060.
int version_of(const std::string& release) {
  const std::vector<std::string> numbers = split(release, ".");
  return numbers.size() < 2
             ? 0
             : std::atoi(numbers[0].c_str()) % 100 * 1000 + std::atoi(numbers[1].c_str()) % 100 * 10;
}

// Its cache, where the loading code lies, belongs to no package.
int loaded_triton_version() {
  for (const LoadedFile& file : loaded_files()) {
    if (file_name(file.path) == "libtriton.so")
      return version_of(owning_package(file.path).value_or(Package{}).version);
  }
  return 0;
}

// Numba calls the driver through cuda.bindings, cuda.core or ctypes, so only its Python frames tell of it.
bool numba_is_calling() {
  for (const Frame& frame : stack::resolve_symbols(stack::capture())) {
    if (frame.python && contains(frame.file, "/numba/cuda/")) return true;
    if (frame.python && !contains(frame.file, "/cuda/core/") && !contains(frame.file, "/cuda/bindings/"))
      break;
  }
  return false;
}

Maker maker_of(const std::string& path, const std::optional<Package>& package,
               std::span<const std::string> needed) {
  if (stack::owner_of(path) == Owner::nvidia || (package && package->name.starts_with("nvidia")))
    return Maker::nvidia;
  if (package ? libraries::package_has(package->name, libraries::prebuilt)
              : libraries::has(path, libraries::prebuilt))
    return Maker::framework;
  if ((path.ends_with(".cubin") || path.ends_with(".ptx")) && is_tritons(path)) return Maker::triton;
  const bool links_torch = std::ranges::any_of(
      needed, [](const std::string& name) { return libraries::has(name, libraries::of_pytorch); });
  if (links_torch) return Maker::torch_extension;
  return package ? Maker::package : Maker::user;
}

}  // namespace

CodeOwner CodeOwner::of_file(const std::string& path, std::optional<Package> package,
                             std::span<const std::string> needed) {
  const Maker maker = maker_of(path, package, needed);
  return {.maker = maker, .path = path, .package = std::move(package)};
}

CodeOwner CodeOwner::of_file(const std::string& path) {
  return of_file(path, owning_package(path), dynamic_info(path).needed);
}

CodeOwner CodeOwner::of_run_time_code(const std::string& caller) {
  CodeOwner owner{.maker = Maker::run_time, .path = caller, .holds_code = false};
  if (!caller.empty()) owner.package = owning_package(caller);
  if (is_tritons(caller)) {
    owner.maker = Maker::triton;
    owner.triton_version = loaded_triton_version();
    return owner;
  }
  if (numba_is_calling()) return {.maker = Maker::numba, .path = caller, .holds_code = false};
  // XLA has a compiler of its own, and loads NVRTC only for cuDNN.
  if (contains(file_name(caller), "xla")) return owner;
  for (const LoadedFile& file : loaded_files()) {
    const std::string_view name = file_name(file.path);
    if (owner.compiler.empty() && name.starts_with("libnvrtc") && !contains(name, "builtins")) {
      owner.maker = Maker::nvrtc;
      owner.compiler = file.path;
      owner.compiler_version = version_of(library_release(file.path));
    }
  }
  return owner;
}

void CodeOwner::check_compiler(const image::Code& code) {
  const image::Release* release = image::release_at(compiler_version);
  if (maker != Maker::nvrtc || release == nullptr || release->version != compiler_version) return;
  const bool differs = code.kind == image::Kind::ptx ? code.ptx != release->ptx
                                                     : code.toolkit != 0 && code.toolkit != compiler_version;
  if (differs) *this = {.maker = Maker::run_time, .path = path, .holds_code = false, .package = package};
}

std::string CodeOwner::describe() const {
  if (maker == Maker::triton && !holds_code) return "the code that Triton compiled";
  if (maker == Maker::numba) return "the code that Numba compiled";
  std::string file(file_name(path));
  if (package) file += fmt::format(" ({} {})", package->name, package->version);
  if (holds_code) return file;
  return path.empty() ? "the code loaded at run time"
                      : fmt::format("the code that {} loaded at run time", file);
}

bool CodeOwner::is_pytorch() const {
  return maker == Maker::framework &&
         (package ? lower_case(package->name).starts_with("torch") : contains(path, "libtorch"));
}

std::string CodeOwner::product() const { return package ? package->name : std::string(file_name(path)); }

}  // namespace cudatrace::machine
