#include "interpose/library_stubs.h"

#include <algorithm>

#include "base/text.h"
#include "interpose/targets.h"
#include "machine/cuda_library.h"

namespace cudatrace::interpose {
namespace {

using evidence::library::functions;
using evidence::library::kLibraries;
using evidence::library::Library;

// In a version that we do not know, a function may take more arguments.
constexpr std::size_t kSpareWords = 12;
// Without any, ct_forward leaves out the floating-point registers too.
constexpr std::size_t kLeastStackWords = 2;

// For each lazy stub, the place that the loader will bind.
constinit std::array<std::atomic<void**>, kLibraryStubs> imports{};

LibraryRoute route_for(const Function& function, bool known_version, bool lazy) {
  const std::size_t on_stack = function.words - CallWords::kRegisters + (known_version ? 0 : kSpareWords);
  return {{static_cast<std::uint16_t>(&function - functions().data()),
           known_version ? function.words : std::uint8_t{0}},
          static_cast<std::uint8_t>(std::max(kLeastStackWords, on_stack + on_stack % 2)),
          function.duty,
          lazy};
}

// One function keeps one stub, so that pointers to it stay equal.
void* take_stub(void* target, LibraryRoute route, void** import) {
  const auto known =
      std::ranges::find_if(library_stubs, [&](const LibraryStub& each) { return each.target == target; });
  for (std::size_t i = known != library_stubs.end() ? known - library_stubs.begin() : 0; i < kLibraryStubs;
       ++i) {
    if (!claim(library_stubs[i].target, target)) continue;
    library_stubs[i].route = route;
    imports[i] = import;
    return ct_library_stubs + i * kStubBytes;
  }
  return target;
}

}  // namespace

// stack::owner_of would read the options, which the program may yet set.
bool is_nvidias(std::string_view path) {
  const libraries::Library* known = libraries::find(path);
  return known != nullptr && known->owner == Owner::nvidia;
}

std::optional<Library> library_named(std::string_view path) {
  const std::string_view name = file_name(path);
  const auto* found =
      std::ranges::find_if(kLibraries, [&](const auto& each) { return name.starts_with(each.file); });
  return found != kLibraries.end() ? std::optional(static_cast<Library>(found - kLibraries.begin()))
                                   : std::nullopt;
}

// The file may have been opened by a link without a number, so its version is in the name that it gives
// itself.
std::optional<LibraryCopy> library_copy(const LoadedFile& file) {
  const std::optional<Library> library = library_named(file.path);
  if (!library) return std::nullopt;
  const std::string major(
      machine::library_major(file.dynamic_table<char>(DT_STRTAB) + file.dynamic_value(DT_SONAME)));
  const long number = std::strtol(major.c_str(), nullptr, 10);
  const auto& facts = kLibraries.at(static_cast<std::size_t>(*library));
  return LibraryCopy{file, *library, number >= facts.oldest && number <= facts.newest};
}

void* library_stub_for(const Function& function, void* target, bool known_version) {
  return take_stub(target, route_for(function, known_version, false), nullptr);
}

void* lazy_stub_for(const Function& function, void** import, void* target, bool known_version) {
  return take_stub(target, route_for(function, known_version, true), import);
}

void* wrap_library_function(const Function& function, void* found) {
  const std::optional<LoadedFile> file = loaded_file_at(found);
  const std::optional<LibraryCopy> copy = file ? library_copy(*file) : std::nullopt;
  return copy && copy->library == function.library ? library_stub_for(function, found, copy->known_version)
                                                   : found;
}

// Another thread may have been here first. Under LD_BIND_NOT the import still leads to the lazy stub.
const LibraryStub* rewrap_import(std::size_t lazy_stub) {
  const LibraryStub& lazy = library_stubs[lazy_stub];
  const std::atomic_ref<void*> import(*imports[lazy_stub].load());
  void* bound = import;
  const LibraryStub* already = library_stub_at(bound);
  if (already != nullptr && already != &lazy) return already;
  void* wrapped = already != nullptr
                      ? lazy.target.load()
                      : wrap_library_function(functions()[lazy.route.load().function.index], bound);
  import.compare_exchange_strong(bound, wrapped);
  return library_stub_at(wrapped);
}

const LibraryStub* library_stub_at(const void* address) {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(ct_library_stubs);
  return offset < kLibraryStubs * kStubBytes ? &library_stubs[offset / kStubBytes] : nullptr;
}

void free_library_stubs(const std::function<bool(const void*)>& is_gone) {
  for (LibraryStub& each : library_stubs) {
    if (is_gone(each.target)) each.target = nullptr;
  }
}

}  // namespace cudatrace::interpose
