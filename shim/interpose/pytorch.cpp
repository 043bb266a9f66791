#include "interpose/pytorch.h"

#include <utility>

#include <dlfcn.h>

#include "base/loaded.h"
#include "base/per_thread.h"
#include "interpose/dispatch.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {
namespace {

// Each library has its own scope, and a process may hold two copies of PyTorch.
struct Known {
  const char* symbol;
  Binding binding;
};

struct KnownCallers {
  std::vector<Known> list;
  std::uint32_t unloads = 0;
};

// Where no library has the function, only a weak reference can have led to us.
Word nothing(Word, Word, Word, Word, Word, Word) { return 0; }

// Follows the loader: the global scope, then the caller's own.
void* search(const char* symbol, const void* caller) {
  if (void* next = dlsym(RTLD_NEXT, symbol)) return next;
  dlerror();
  if (void* beside = symbol_beside(caller, symbol)) return beside;
  // After a tail call, the caller that we see is not the one that was linked to PyTorch.
  for (const LoadedFile& file : loaded_files()) {
    if (void* found = symbol_beside(reinterpret_cast<const void*>(file.begin), symbol)) return found;
  }
  return nullptr;
}

Binding meet_caller(const char* symbol, const void* caller) noexcept {
  Binding binding{reinterpret_cast<void*>(nothing)};
  shielded([&] {
    const std::uint32_t now = unloads;
    void* function = search(symbol, caller);
    if (function == nullptr) return;
    binding.function = function;
    KnownCallers& known = PerThread<KnownCallers>::get();
    if (std::exchange(known.unloads, now) != now) known.list.clear();
    // Generated code belongs to no file.
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    const LoadedFile file = loaded_file_at(caller).value_or(LoadedFile{.begin = address, .end = address + 1});
    binding = {function, file.begin, file.end};
    known.list.push_back({symbol, binding});
  });
  return binding;
}

Binding binding_of(const char* symbol, const void* caller) noexcept {
  const KnownCallers* known = PerThread<KnownCallers>::peek();
  if (known != nullptr && known->unloads == unloads.load(std::memory_order_relaxed)) {
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    for (const auto& [its_symbol, binding] : known->list) {
      if (its_symbol == symbol && address >= binding.begin && address < binding.end) return binding;
    }
  }
  return meet_caller(symbol, caller);
}

}  // namespace

ShortFunction pytorch_function(const char* symbol, const void* caller) noexcept {
  return reinterpret_cast<ShortFunction>(binding_of(symbol, caller).function);
}

void LastBinding::bind(const char* symbol, const void* caller) noexcept {
  unloads_ = unloads;
  const Binding binding = binding_of(symbol, caller);
  function_ = reinterpret_cast<ShortFunction>(binding.function);
  begin_ = binding.begin;
  bytes_ = binding.end - binding.begin;
}

}  // namespace cudatrace::interpose
