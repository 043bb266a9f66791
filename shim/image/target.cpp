#include "image/target.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::image {
namespace {

constexpr bool kTegra = true;
constexpr Architecture kArchitectures[] = {
    {20, 3000, 8000},
    {21, 3020, 8000},
    {30, 4020, 10020},
    {32, 6000, 10020, kTegra},
    {35, 5000, 11080},
    {37, 6050, 11080},
    {50, 6000, 12090},
    {52, 6050, 12090},
    {53, 7000, 12090, kTegra},
    {60, 8000, 12090},
    {61, 8000, 12090},
    {62, 8000, 12090, kTegra},
    {70, 9000, 12090},
    {72, 9010, 12090, kTegra},
    {75, 10000, 0},
    {80, 11000, 0},
    {86, 11010, 0},
    {87, 11040, 0, kTegra},
    {88, 13000, 0},
    {89, 11080, 0},
    {90, 11080, 0},
    {100, 12080, 0},
    {101, 12080, 12090, kTegra},
    {103, 12090, 0},
    {107, 13040, 0},
    {110, 13000, 0, kTegra},
    {120, 12080, 0},
    {121, 12090, 0},
};

}  // namespace

std::string format_target(Target target) {
  const char* suffix = target.suffix == Suffix::specific ? "a" : target.suffix == Suffix::family ? "f" : "";
  return fmt::format("{}{}", target.capability, suffix);
}

std::string format_capability(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

std::optional<Target> parse_target(std::string_view text) {
  std::string digits = lower_case(trim(text));
  for (const std::string_view prefix : {"sm", "compute"}) {
    if (digits.starts_with(prefix)) digits.erase(0, digits.find_first_not_of("_- ", prefix.size()));
  }
  Target target;
  if (digits.ends_with('a') || digits.ends_with('f')) {
    target.suffix = digits.back() == 'a' ? Suffix::specific : Suffix::family;
    digits.pop_back();
  }
  if (digits.size() >= 3 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  const char* end = digits.data() + digits.size();
  const bool whole = std::from_chars(digits.data(), end, target.capability).ptr == end;
  if (!whole || target.capability < 10 || target.capability > 999) return std::nullopt;
  return target;
}

std::span<const Architecture> architectures() { return kArchitectures; }

const Architecture* find_architecture(int capability) {
  const auto* found = std::ranges::find_if(
      kArchitectures, [&](const Architecture& known) { return known.capability == capability; });
  return found == std::end(kArchitectures) ? nullptr : found;
}

}  // namespace cudatrace::image
