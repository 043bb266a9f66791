#include "interpose/targets.h"

#include <algorithm>
#include <utility>

#include <dlfcn.h>

#include "base/loaded.h"
#include "base/per_thread.h"
#include "base/pointer_map.h"
#include "base/text.h"
#include "driver/driver.h"
#include "interpose/dispatch.h"
#include "interpose/library_stubs.h"
#include "interpose/static_runtime.h"
#include "interpose/unknown_functions.h"

namespace cudatrace::interpose {

namespace {

// For each looked-up route, the function behind each entry's stub.
constinit std::array<std::array<std::atomic<void*>, kMostEntries>, 2> looked_up_targets{};

// A caller that has its function from its own scope keeps it when the global scope gets another.
constinit std::array<std::atomic<bool>, kMostEntries> found_in_own_scope{};

// Each caller has its own scope, and two of them can hold different copies of cudart.
struct Caller {
  LoadedFile file;
  PointerMap<std::uintptr_t, Binding> targets;
};

struct Callers {
  std::vector<Caller> list;  // the last one used comes first
  unsigned unloads = 0;
};
constinit std::atomic<const void*> driver_address = nullptr;

const char* version_of(Route route) {
  constexpr std::array<const char*, 7> kVersions = {
      nullptr,           "libcudart.so.10.0", "libcudart.so.10.1", "libcudart.so.10.2", "libcudart.so.11.0",
      "libcudart.so.12", "libcudart.so.13"};
  return kVersions.at(static_cast<std::size_t>(route));
}

// A miss must not leave a message for the program's next dlerror.
void* look_up(void* handle, const char* name, const char* version) {
  void* found = version != nullptr ? dlvsym(handle, name, version) : dlsym(handle, name);
  if (found == nullptr) dlerror();
  return found;
}

// The handle stays good for as long as the program keeps the library, which we leave up to it.
void* handle_of(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  handle != nullptr ? static_cast<void>(dlclose(handle)) : static_cast<void>(dlerror());
  return handle;
}

void* symbol_in(const std::string& path, const char* name, const char* version) {
  void* handle = path.empty() ? nullptr : handle_of(path);
  return handle != nullptr ? look_up(handle, name, version) : nullptr;
}

void attach_driver(const LoadedFile& file) {
  if (driver::attached()) return;
  driver_address = reinterpret_cast<const void*>(file.begin);
  driver::attach(handle_of(file.path));
}

void attach_any_driver() {
  if (driver::attached()) return;
  for (const LoadedFile& file : loaded_files()) {
    if (is_driver(file.path)) return attach_driver(file);
  }
}

// Follows the loader: the global scope, then the caller's own.
Binding search(const Entry& entry, const char* version, const LoadedFile& caller) {
  void* next = look_up(RTLD_NEXT, entry.name, nullptr);
  // Another preload's function has no version, and answers to any.
  if (next != nullptr && version != nullptr && is_library_of(entry.family, path_at(next)))
    next = look_up(RTLD_NEXT, entry.name, version);
  std::atomic<bool>& has_own = found_in_own_scope[entry.index()];
  if (next != nullptr)
    return has_own ? Binding{next, caller.begin, caller.end} : Binding{next, 0, UINTPTR_MAX};
  has_own = true;
  next = symbol_in(caller.path, entry.name, version);
  // After a tail call, the caller that we see is not the one that was linked to CUDA.
  for (const LoadedFile& file : loaded_files()) {
    if (next == nullptr && is_library_of(entry.family, file.path)) {
      next = symbol_in(file.path, entry.name, version);
    }
  }
  return {next, caller.begin, caller.end};
}

Caller& caller_at(std::vector<Caller>& callers, const void* address) {
  auto found = std::ranges::find_if(callers, [&](const Caller& each) { return each.file.holds(address); });
  if (found == callers.end()) {
    // Generated code belongs to no file.
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    found = callers.insert(found,
                           {loaded_file_at(address).value_or(LoadedFile{.begin = value, .end = value + 1})});
  }
  if (found != callers.begin()) std::iter_swap(found, callers.begin());
  return callers.front();
}

}  // namespace

void* stub_for(const Entry& entry, void* function) {
  for (std::size_t route = 0; route < looked_up_targets.size(); ++route) {
    if (claim(looked_up_targets[route][entry.index()], function)) {
      return ct_looked_up_stubs + (route * kEntryCount + entry.index()) * kStubBytes;
    }
  }
  return entry.family == Family::driver ? wrap_unknown(entry.name, function) : function;
}

bool is_library_of(Family family, std::string_view path) {
  return file_name(path).starts_with(driver::facts_of(family).file);
}

Binding find_binding(Stub stub, const void* caller) noexcept {
  if (void* function = static_target(stub)) return {function, 0, UINTPTR_MAX};
  if (stub.route() >= Route::looked_up)
    return {looked_up_targets[stub.route() != Route::looked_up ? 1 : 0][stub.index()], 0, UINTPTR_MAX};
  Binding target;
  shielded([&] {
    const Entry& entry = stub.entry();
    const std::uintptr_t key = stub.id;
    const unsigned now = unloads.load(std::memory_order_relaxed);
    Callers& callers = PerThread<Callers>::get();
    if (std::exchange(callers.unloads, now) != now) callers.list.clear();
    const Caller& known = caller_at(callers.list, caller);
    if (const auto found = known.targets.find(key); found != known.targets.end()) {
      target = found->second;
      return;
    }
    target = search(entry, version_of(stub.route()), LoadedFile(known.file));
    if (target.function == nullptr) return;
    caller_at(callers.list, caller).targets[key] = target;
    if (entry.family == Family::driver) attach_any_driver();
  });
  return target;
}

void* wrap(const Entry& entry, void* function) {
  const auto file = loaded_file_at(function);
  if (!file || !is_library_of(entry.family, file->path)) return function;
  if (entry.family == Family::driver) attach_driver(*file);
  return stub_for(entry, function);
}

// The driver answers with the address of an exported function, which spares us its table of versions.
void* wrap_driver_function(std::string_view base, void* function) {
  for (const Entry& entry : entries_with_base(base)) {
    if (driver::symbol(entry.name) == function) return stub_for(entry, function);
  }
  Dl_info symbol{};
  if (dladdr(function, &symbol) != 0) {
    if (symbol.dli_fbase ==
        reinterpret_cast<void*>(loaded_file_at(ct_looked_up_stubs).value_or(LoadedFile{}).begin))
      return function;
    const Entry* entry = symbol.dli_saddr == function ? find_entry(symbol.dli_sname) : nullptr;
    if (entry != nullptr && is_driver(symbol.dli_fname)) return stub_for(*entry, function);
  }
  return wrap_unknown(base, function);
}

void* symbol_beside(const void* address, const char* name) {
  return symbol_in(path_at(address), name, nullptr);
}

void pin_driver() { std::ignore = dlopen(driver::path().c_str(), RTLD_LAZY | RTLD_NOLOAD); }

void forget_unloaded_targets() {
  const std::vector<LoadedFile> files = loaded_files();
  const auto is_gone = [&](const void* address) {
    return address != nullptr &&
           std::ranges::none_of(files, [&](const LoadedFile& file) { return file.holds(address); });
  };
  for (auto& route : looked_up_targets) {
    for (auto& target : std::span(route).first(kEntryCount)) {
      if (is_gone(target)) target = nullptr;
    }
  }
  free_library_stubs(is_gone);
  ++unloads;
  stack::note_unload();
  if (driver::attached() && is_gone(driver_address)) driver::attach(nullptr);
}

}  // namespace cudatrace::interpose
