#include "evidence/library_api.h"

#include <algorithm>

namespace cudatrace::evidence::library {

std::string_view Function::name() const {
  std::string_view text = kText + symbol;
  // cublas_v2.h adds this to the plain names.
  if (library == Library::cublas && text.ends_with("_v2")) text.remove_suffix(3);
  return text;
}

const Function* find_function(std::string_view symbol) {
  // nvJitLink exports each function again for every release, as __nvJitLinkCreate_12_4.
  if (symbol.starts_with("__nvJitLink")) symbol = symbol.substr(2, symbol.find('_', 2) - 2);
  if (!symbol.starts_with("cu") && !symbol.starts_with("nccl") && !symbol.starts_with("nv")) return nullptr;
  const auto symbol_of = [](const Function& each) { return std::string_view(kText + each.symbol); };
  const std::span<const Function> all = functions();
  const auto found = std::ranges::lower_bound(all, symbol, {}, symbol_of);
  return found != all.end() && symbol_of(*found) == symbol ? &*found : nullptr;
}

std::string_view find_enumerator(std::string_view type, int value) {
  for (const Enumerator& each : enumerators()) {
    if (each.value == value && type == kText + each.type) return kText + each.name;
  }
  return {};
}

}  // namespace cudatrace::evidence::library
