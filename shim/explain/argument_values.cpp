#include "explain/argument_values.h"

#include <fmt/core.h>

#include "explain/values.h"

namespace cudatrace::explain {
namespace {

// Sizes and counts are smaller than this, and the addresses of GPU memory are larger.
constexpr std::int64_t kLowestAddress = 1LL << 40;

// A struct's padding holds anything, and would differ between two runs that did the same.
std::string value_of(const Argument& argument) {
  const auto& [type, bytes] = argument;
  if (bytes.empty() || bytes.size() > sizeof(void*)) return "{…}";
  if (type == "float") return fmt::format("{}", read<float>(bytes));
  if (type == "double") return fmt::format("{}", read<double>(bytes));
  const std::int64_t integer = integer_in(argument);
  if (is_pointer_type(type) || (type.empty() && integer >= kLowestAddress))
    return integer == 0 ? "null" : fmt::format("{:#x}", static_cast<std::uint64_t>(integer));
  const Scalar scalar = scalar_of(type);
  if (scalar.is_unsigned) return std::to_string(static_cast<std::uint64_t>(integer));
  return type.empty() || scalar.integer || type == "bool" ? std::to_string(integer) : "{…}";
}

}  // namespace

std::vector<std::string> argument_values(const Work& work) {
  std::vector<std::string> values;
  values.reserve(work.arguments.size());
  for (const Argument& each : work.arguments) values.push_back(value_of(each));
  return values;
}

}  // namespace cudatrace::explain
