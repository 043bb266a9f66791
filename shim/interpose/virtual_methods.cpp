#include "interpose/virtual_methods.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <fnmatch.h>

#include "image/elf.h"

namespace cudatrace::interpose {
namespace {

// An object points past its table's offset and type description.
constexpr std::size_t kHeaderSlots = 2;
constexpr std::size_t kMostSlots = 1024;

// Empty for what is no method of the class.
std::string_view method_name(std::string_view symbol, std::string_view type) {
  if (!symbol.starts_with("_ZN")) return {};
  symbol.remove_prefix(symbol.starts_with("_ZNK") ? 4 : 3);
  return symbol.starts_with(type) ? symbol.substr(type.size()) : std::string_view();
}

}  // namespace

std::optional<VirtualMethods> VirtualMethods::of(void* object, std::string_view type) {
  const Word* table = *static_cast<const Word* const*>(object) - kHeaderSlots;
  const std::optional<LoadedFile> file = loaded_file_at(table);
  const std::optional<image::Elf> elf = file ? image::Elf::open(file->path) : std::nullopt;
  if (!elf) return std::nullopt;

  VirtualMethods found;
  found.object_ = object;
  const std::string table_name = fmt::format("_ZTVN{}E", type);
  std::vector<image::Symbol> functions;
  elf->for_each_symbol(SHT_SYMTAB, [&](const image::Symbol& symbol) {
    const std::size_t slots = symbol.size / sizeof(Word);
    if (symbol.name == table_name && file->bias + symbol.address == reinterpret_cast<Word>(table) &&
        slots <= kMostSlots && file->holds(table + slots)) {
      found.table_.assign(table, table + slots);
    }
    if (symbol.type == STT_FUNC && !method_name(symbol.name, type).empty()) functions.push_back(symbol);
  });
  for (const image::Symbol& each : functions) {
    // A linker may fold methods that are alike into one function, which then tells no slot apart.
    const Word address = file->bias + each.address;
    if (std::ranges::count(found.table_, address) != 1) continue;
    const auto slot = std::ranges::find(found.table_, address) - found.table_.begin();
    found.methods_.push_back({std::string(method_name(each.name, type)), static_cast<std::size_t>(slot)});
  }
  return found.methods_.empty() ? std::nullopt : std::optional(std::move(found));
}

ShortFunction VirtualMethods::replace(const char* pattern, void* ours) {
  const auto fits = [&](const Method& each) { return fnmatch(pattern, each.name.c_str(), 0) == 0; };
  if (std::ranges::count_if(methods_, fits) != 1) return nullptr;
  Word& slot = table_[std::ranges::find_if(methods_, fits)->slot];
  return reinterpret_cast<ShortFunction>(std::exchange(slot, reinterpret_cast<Word>(ours)));
}

void VirtualMethods::install() const {
  auto* lasting = new Word[table_.size()];
  std::ranges::copy(table_, lasting);
  __atomic_store_n(static_cast<Word**>(object_), lasting + kHeaderSlots, __ATOMIC_RELEASE);
}

}  // namespace cudatrace::interpose
