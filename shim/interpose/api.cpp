#include "interpose/api.h"

#include <algorithm>

namespace cudatrace::interpose {

std::span<const Entry> entries_with_base(std::string_view base) {
  const auto base_of = [](const Entry& entry) { return std::string_view(entry.base); };
  const std::span all(kEntries, kEntryCount);
  return {std::ranges::lower_bound(all, base, {}, base_of), std::ranges::upper_bound(all, base, {}, base_of)};
}

const Entry* find_entry(std::string_view name) {
  for (const Entry& entry : entries_with_base(name.substr(0, name.find('_')))) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

}  // namespace cudatrace::interpose
