// The hooks on the dynamic loader: dlsym, dlvsym, dlopen, dlerror, dlclose and dladdr.
#include <algorithm>

#include <dlfcn.h>

#include "base/loaded.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "driver/driver.h"
#include "interpose/dispatch.h"
#include "interpose/guarded_cupy.h"
#include "interpose/library_imports.h"
#include "interpose/library_stubs.h"
#include "interpose/next_dlvsym.h"
#include "interpose/static_runtime.h"
#include "interpose/targets.h"
#include "interpose/unknown_functions.h"

namespace cudatrace::interpose {
namespace {

using Dlsym = void* (*)(void*, const char*);

struct NextFunctions {
  void* dlsym;
  void* dlopen;
  void* dlerror;
  void* dlclose;
  void* dladdr;
};

constinit NextFunctions next_functions{};

// How often dlopen has been called, and how often it had been at this thread's last lookup.
constinit unsigned openings = 0;
CT_THREAD_LOCAL unsigned openings_seen = 0;

// The next definitions, which may be another preload's. All are found at once, because a lookup
// would erase the message that dlerror is about to be asked for.
CT_RUNS_EARLY const NextFunctions& next() {
  if (__atomic_load_n(&next_functions.dlsym, __ATOMIC_ACQUIRE) != nullptr) return next_functions;
  const auto find = reinterpret_cast<Dlsym>(next_dlvsym()(RTLD_NEXT, "dlsym", kFirstGlibc));
  __atomic_store_n(&next_functions.dlopen, find(RTLD_NEXT, "dlopen"), __ATOMIC_RELAXED);
  __atomic_store_n(&next_functions.dlerror, find(RTLD_NEXT, "dlerror"), __ATOMIC_RELAXED);
  __atomic_store_n(&next_functions.dlclose, find(RTLD_NEXT, "dlclose"), __ATOMIC_RELAXED);
  __atomic_store_n(&next_functions.dladdr, find(RTLD_NEXT, "dladdr"), __ATOMIC_RELAXED);
  __atomic_store_n(&next_functions.dlsym, find(RTLD_NEXT, "dlsym"), __ATOMIC_RELEASE);
  return next_functions;
}

// Quick, because most libraries have nothing to do with CUDA.
bool may_name_cuda(std::string_view text) { return contains(text, "libcu") || contains(text, "libn"); }

// Whether cudatrace is what RTLD_NEXT would reach first from `caller`, as for a preload just before it.
bool comes_just_before_us(const void* caller) {
  std::vector<LoadedFile> files = loaded_files();
  std::erase_if(files, [](const LoadedFile& file) { return file.path.starts_with("linux-vdso"); });
  const auto pair = std::ranges::adjacent_find(files, [&](const LoadedFile& first, const LoadedFile& second) {
    return first.holds(caller) && second.holds(ct_looked_up_stubs);
  });
  return pair != files.end();
}

// What the caller's lookup would find, where that can be told without being the caller.
void* find_for(void* handle, const char* name, const char* version, const void* caller) {
  if (handle == RTLD_NEXT && !comes_just_before_us(caller)) return nullptr;
  if (version != nullptr) return dlvsym(handle, name, version);
  void* found = dlsym(handle, name);
  return found == nullptr && handle == RTLD_DEFAULT ? symbol_beside(caller, name) : found;
}

[[gnu::noinline]] void* stub_for_lookup(void* handle, const char* name, const char* version,
                                        const void* caller) {
  void* stub = nullptr;
  shielded([&] {
    void* found = find_for(handle, name, version, caller);
    // The real lookup may still succeed, as it searches from the caller.
    const bool from_caller = handle == RTLD_NEXT || handle == RTLD_DEFAULT;
    if (found == nullptr && from_caller && is_unknown_driver_name(name)) note_unwrapped(name);
    if (found == nullptr) return;
    void* wrapped = found;
    if (const Entry* entry = find_entry(name)) {
      wrapped = wrap(*entry, found);
    } else if (is_unknown_driver_name(name) && is_driver(path_at(found))) {
      wrapped = wrap_unknown(name, found);
    }
    if (wrapped != found) stub = wrapped;
  });
  return stub;
}

// NVIDIA's libraries look up each other's functions, as cuDNN does in its parts, and get the real ones.
[[gnu::noinline]] void* library_stub_for_lookup(const Function& function, void* handle, const char* name,
                                                const char* version, const void* caller) {
  void* stub = nullptr;
  shielded([&] {
    if (is_nvidias(path_at(caller))) return;
    // Under RTLD_DEEPBIND the caller's own copy comes before the global one, and we cannot tell if it does.
    void* own = handle == RTLD_DEFAULT ? symbol_beside(caller, name) : nullptr;
    void* found = find_for(handle, name, version, caller);
    if (found == nullptr || (own != nullptr && own != found)) return;
    if (void* wrapped = wrap_library_function(function, found); wrapped != found) stub = wrapped;
  });
  return stub;
}

[[gnu::noinline]] void* stub_for_name(void* handle, const char* name, const char* version,
                                      const void* caller) {
  if (Guard::held()) return nullptr;
  if (const Function* function = evidence::library::find_function(name))
    return library_stub_for_lookup(*function, handle, name, version, caller);
  return name[0] == 'c' ? stub_for_lookup(handle, name, version, caller) : nullptr;
}

// cu…, nccl…, nv… and __nv…
CT_RUNS_EARLY bool may_be_nvidias(const char* name) {
  if (name[0] == '_' && name[1] == '_') return name[2] == 'n' && name[3] == 'v';
  return name[0] == 'c' ? name[1] == 'u' : name[0] == 'n' && (name[1] == 'c' || name[1] == 'v');
}

// Whatever gets no stub is looked up by the real function, with the real caller.
CT_RUNS_EARLY LoaderStep look_up(void* real, void* handle, const char* name, const char* version,
                                 const void* caller) {
  // dlopen returns out of our sight, but a lookup is how the program gets into what it has opened.
  if (const unsigned now = __atomic_load_n(&openings, __ATOMIC_RELAXED);
      now != openings_seen && !Guard::held()) {
    openings_seen = now;
    wrap_library_imports();
  }
  if (name != nullptr && name[0] == 'P' && name[1] == 'y') guard_cupy_at_lookup(name, caller);
  if (name == nullptr || !may_be_nvidias(name)) return {real, nullptr};
  void* stub = stub_for_name(handle, name, version, caller);
  return {stub != nullptr ? nullptr : real, stub};
}

}  // namespace

CT_RUNS_EARLY LoaderStep ct_on_dlsym(void* handle, const char* name, const void* caller) noexcept {
  return look_up(next().dlsym, handle, name, nullptr, caller);
}

CT_RUNS_EARLY LoaderStep ct_on_dlvsym(void* handle, const char* name, const char* version,
                                      const void* caller) noexcept {
  return look_up(reinterpret_cast<void*>(next_dlvsym()), handle, name, version, caller);
}

LoaderStep ct_on_dlopen(const char* path, int flags, const void* caller) noexcept {
  if (!Guard::held() && path != nullptr && (flags & RTLD_NOLOAD) == 0) {
    __atomic_add_fetch(&openings, 1, __ATOMIC_RELAXED);
    note_library_opened();
    if (is_driver(path)) shielded([&] { follow_static_runtime_at(caller); });
    if (may_name_cuda(path)) shielded([&] { diagnose::library_wanted(path, caller); });
  }
  return {next().dlopen};
}

// dlopen's result is out of our sight, but a program that cares asks for the reason.
CT_RUNS_EARLY char* ct_on_dlerror() noexcept {
  char* message = reinterpret_cast<char* (*)()>(next().dlerror)();
  if (message == nullptr || Guard::held() || !may_name_cuda(message)) return message;
  const void* caller = __builtin_return_address(0);
  shielded([&] {
    // Our own lookups would free the loader's copy.
    struct LastMessage {
      std::string text;
    };
    std::string& copy = PerThread<LastMessage>::get().text;
    copy = message;
    message = copy.data();
    diagnose::library_refused(copy, path_at(caller));
  });
  return message;
}

// Programs find a library's folder by the address of one of its functions.
CT_RUNS_EARLY int ct_on_dladdr(const void* address, void* info) noexcept {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(ct_library_stubs);
  if (offset < kLibraryStubs * kStubBytes && offset % kStubBytes == 0)
    address = library_stub_at(address)->target;
  return reinterpret_cast<int (*)(const void*, void*)>(next().dladdr)(address, info);
}

int ct_on_dlclose(void* handle) {
  const auto real = reinterpret_cast<int (*)(void*)>(next().dlclose);
  if (Guard::held()) return real(handle);
  // What the library has queued outlives it.
  if (driver::attached()) shielded(check_linked_functions);
  const std::uint64_t before = load_generation();
  const int result = real(handle);
  if (load_generation() != before) shielded(forget_unloaded_targets);
  return result;
}

}  // namespace cudatrace::interpose
