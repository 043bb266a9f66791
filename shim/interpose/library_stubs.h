// The stubs in front of the functions of NVIDIA's libraries. Each stands for one function of one loaded copy,
// and no symbol leads to it: cudatrace steps in only once the loader has chosen.
#pragma once

#include <optional>

#include "base/loaded.h"
#include "evidence/library_api.h"
#include "processor/calls.h"
#include "state/library_call.h"

namespace cudatrace::interpose {

using evidence::library::Duty;
using evidence::library::Function;

struct alignas(8) LibraryRoute {
  state::LibraryFunction function;
  std::uint8_t stack_words = 0;  // that the stub passes on
  Duty duty = Duty::none;
  bool lazy = false;   // the target is the loader's, which will bind an import and then go on to it
  bool traced = true;  // until its first call, since the program may set the option after loading the library

  // Whether a success needs nothing.
  bool plain() const { return !lazy && !traced && duty < Duty::takes_algorithm; }
};

struct LibraryStub {
  std::atomic<void*> target = nullptr;  // null while the stub is free
  std::atomic<LibraryRoute> route{};
};
constinit inline std::array<LibraryStub, kLibraryStubs> library_stubs{};

// A loaded copy of one of the libraries.
struct LibraryCopy {
  LoadedFile file;
  evidence::library::Library library;
  bool known_version;
};
bool is_nvidias(std::string_view path);
std::optional<evidence::library::Library> library_named(std::string_view path);
std::optional<LibraryCopy> library_copy(const LoadedFile& file);

// These give `target` itself if all stubs are taken.
void* library_stub_for(const Function& function, void* target, bool known_version);
void* lazy_stub_for(const Function& function, void** import, void* target, bool known_version);
// A stub if `found` lies in a copy of the function's library; else `found` itself.
void* wrap_library_function(const Function& function, void* found);

// Call when a lazy stub's target has returned. Puts a stub in front of what the loader bound, and gives that
// stub, or null if the function is not the library's.
const LibraryStub* rewrap_import(std::size_t lazy_stub);
// Null unless `address` is one of these stubs.
const LibraryStub* library_stub_at(const void* address);
void free_library_stubs(const std::function<bool(const void*)>& is_gone);

}  // namespace cudatrace::interpose
