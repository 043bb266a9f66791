#include "base/shell.h"

#include <algorithm>

namespace cudatrace {

std::string shell_quoted(std::string_view word, std::string_view also_plain) {
  constexpr std::string_view kSpecial = "\"'\\$`&;|()*?[]{}!#<>~";
  const auto is_plain = [&](char each) {
    return static_cast<unsigned char>(each) > ' ' &&
           (kSpecial.find(each) == std::string_view::npos || also_plain.find(each) != std::string_view::npos);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char each : word) quoted += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
  return quoted + "'";
}

}  // namespace cudatrace
