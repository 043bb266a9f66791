// An assertion that compares a thread's own element of a buffer with a constant, as "weights[i] > 0" does.
#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

std::optional<double> constant_in(std::string_view written) {
  double value = 0;
  const auto [end, error] = std::from_chars(written.begin(), written.end(), value);
  const bool whole =
      std::string_view(end, written.end()).find_first_not_of("fFuUlL") == std::string_view::npos;
  return error == std::errc() && whole ? std::optional(value) : std::nullopt;
}

bool holds(double left, std::string_view relation, double right) {
  if (relation == "!=") return left != right;
  return (relation.ends_with('=') && left == right) || (relation.starts_with('<') && left < right) ||
         (relation.starts_with('>') && left > right);
}

// The thread's place in its block if the subscript says so, and in the grid if that is a plain variable.
std::optional<std::uint64_t> position_in(std::string_view element, const Assertion& assertion,
                                         const Work& work) {
  const std::vector<std::string> parts = split(element, "[]");
  if (parts.size() != 2 || !element.ends_with(']') || !is_identifier(parts[0])) return std::nullopt;
  if (parts[1] == "threadIdx.x") return assertion.thread[0];
  if (parts[1] == "blockIdx.x") return assertion.block[0];
  if (!is_identifier(parts[1]) || volume(work.shape.block) != work.shape.block[0]) return std::nullopt;
  return thread_number(assertion, work);
}

struct Element {
  double value;
  std::string text;  // exact, which `value` is not for a large integer

  template <typename T>
  explicit Element(T number) : value(static_cast<double>(number)), text(fmt::format("{}", number)) {}
};

std::optional<Element> element_of(const Fault& fault, const Work& work, const Pointer& pointer,
                                  std::uint64_t position) {
  const Scalar type = pointee_of(work, pointer);
  const ByteView bytes = contents_at(fault, pointer.where);
  if (type.size == 0 || position >= bytes.size() / type.size) return std::nullopt;
  if (type.integer) {
    const std::int64_t integer = Integers{bytes, type}[position];
    return type.is_unsigned ? Element(static_cast<std::uint64_t>(integer)) : Element(integer);
  }
  const std::string& name = work.arguments[pointer.argument].type;
  if (name.starts_with("float") && type.size == sizeof(float))
    return Element(read<float>(bytes, position * type.size));
  if (name.starts_with("double") && type.size == sizeof(double))
    return Element(read<double>(bytes, position * type.size));
  return std::nullopt;
}

}  // namespace

std::optional<Cause> asserted_value(const Fault& fault, const Candidate& candidate) {
  if (fault.readings.assertions.empty()) return std::nullopt;
  const Assertion& assertion = fault.readings.assertions.front();
  const Work& work = candidate.work;
  // An assertion is mostly about what the kernel reads, and an output that is still zero would fit too.
  const bool has_inputs = std::ranges::any_of(
      work.pointers, [&](const Pointer& each) { return pointee_of(work, each).constant; });
  std::vector<Cause> causes;
  for (const auto& [left, relation, right] : comparisons_in(assertion.text)) {
    const std::optional<double> constant = constant_in(right);
    const std::optional<std::uint64_t> position = position_in(left, assertion, work);
    if (!constant || !position) return std::nullopt;
    for (const Pointer& each : work.pointers) {
      const std::optional<Element> found = element_of(fault, work, each, *position);
      if (!found || holds(found->value, relation, *constant) || pointee_of(work, each).constant != has_inputs)
        continue;
      const std::string element =
          fmt::format("element {} of {}", format_count(*position), name_of(work, each));
      causes.push_back(
          because(fault, work, Degree::inferred,
                  fmt::format("{} is {}, and must be {} {}", element, found->text, relation, right),
                  fmt::format("Find what gives {} that value, before {}.", element, work.site().place)));
    }
  }
  const bool agree = !causes.empty() && causes.front().fix == causes.back().fix;
  return agree ? std::optional(causes.front()) : std::nullopt;
}

}  // namespace cudatrace::explain
