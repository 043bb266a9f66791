// Names several calls at once, whichever of CUDA's two interfaces has them.
#pragma once

#include <string_view>

namespace cudatrace::explain {

// `calls` has spaces between names, which lack cu or cuda before them and Async behind. One may end in *.
constexpr bool is_one_of(std::string_view call, std::string_view calls) {
  if (!call.starts_with("cu")) return false;
  call.remove_prefix(call.starts_with("cuda") ? 4 : 2);
  if (call.ends_with("Async")) call.remove_suffix(5);
  while (true) {
    const std::string_view name = calls.substr(0, calls.find(' '));
    if (name.ends_with('*') ? call.starts_with(name.substr(0, name.size() - 1)) : call == name) return true;
    if (name.size() == calls.size()) return false;
    calls.remove_prefix(name.size() + 1);
  }
}

// They find a kernel or a variable by its name.
constexpr std::string_view kLookups =
    "ModuleGetFunction ModuleGetGlobal LibraryGetKernel LibraryGetGlobal LibraryGetManaged";

}  // namespace cudatrace::explain
