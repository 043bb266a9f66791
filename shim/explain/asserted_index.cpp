// An assertion of the form "index < limit", in any kernel where one buffer and one limit fit it.
#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

struct Fit {
  const Pointer* holder;
  Number limit;
  std::size_t position = 0;
  std::int64_t value = 0;
};

// The limit that an assertion sets on an index, as it is written there.
struct Bound {
  std::string_view written;
  bool included = false;
  bool on_element = false;  // what it limits is written with a subscript
};

// "i < n" and "i <= n", or "n > a[i]" and "n >= a[i]".
std::optional<Bound> bound_in(const std::vector<Comparison>& comparisons) {
  std::optional<Bound> bound;
  for (const Comparison& each : comparisons) {
    if (each.relation.starts_with('<')) bound = {each.right, each.relation == "<=", contains(each.left, "[")};
    if (each.relation.starts_with('>') && contains(each.right, "[") && !contains(each.left, "["))
      bound = {each.left, each.relation == ">=", true};
    // "0 <= a[i]" limits from below.
    if (bound && contains(bound->written, "[")) bound.reset();
  }
  return bound;
}

// Inductor writes the limit into its message; otherwise it may be any argument. If the kernel also takes a
// struct, the limit may lie in there, and nothing can be said.
std::vector<Number> limits_of(const Work& work, const Bound& bound) {
  const std::string_view written = bound.written;
  std::int64_t literal = 0;
  if (!written.empty() && std::from_chars(written.begin(), written.end(), literal).ptr == written.end())
    return {{"", literal}};
  if (std::ranges::any_of(work.arguments,
                          [](const Argument& each) { return each.bytes.size() > sizeof(void*); }))
    return {};
  std::vector<Number> limits = numbers_of(work);
  std::erase_if(limits, [](const Number& each) { return each.value <= 0; });
  return limits;
}

struct Rule {
  bool included;
  bool wraps;            // negative indices count from the end
  std::uint64_t thread;  // the number of the one that failed, whose own element is preferred
  bool allows_negative;  // the assertion does not test for them
};

// Most of a buffer of indices is in range. Past the end of a tensor there may be anything, so in a pool only
// the first offender counts, and only if it looks like an index.
std::optional<Fit> try_fit(const Pointer& holder, const Integers& indices, const Number& limit, Rule rule) {
  std::optional<Fit> fit;
  std::size_t offenders = 0;
  const std::size_t count = std::min(indices.size(), kMostElements);
  for (std::size_t i = 0; i < count && !(fit && holder.where.block.pool); ++i) {
    const std::int64_t value = indices[i];
    const bool too_high = rule.included ? value > limit.value : value >= limit.value;
    if (!too_high && (value >= 0 || rule.allows_negative || (rule.wraps && value >= -limit.value))) continue;
    if (offenders++ == 0 || i == rule.thread) fit = {&holder, limit, i, value};
  }
  const bool plausible =
      fit && (indices.type.integer || (fit->value < kLargestPlainIndex && fit->value > -kLargestPlainIndex));
  return plausible && (count <= 2 || offenders * 2 <= count) ? fit : std::nullopt;
}

std::vector<Fit> fits_of(const Fault& fault, const Work& work, const std::vector<Number>& limits, Rule rule) {
  std::vector<Fit> fits;
  for (const Pointer& holder : work.pointers) {
    for (const Integers& indices : as_indices(fault, work, holder)) {
      const std::size_t before = fits.size();
      for (const Number& limit : limits) {
        if (const auto fit = try_fit(holder, indices, limit, rule)) fits.push_back(*fit);
      }
      // A buffer that fits as 64 bits also fits as 32, at twice the position.
      if (fits.size() != before) break;
    }
  }
  return fits;
}

// The buffer's own length is a likelier meaning for an argument than a limit on its values.
void drop_lengths(const Work& work, std::vector<Fit>& fits) {
  const auto is_length = [&](const Fit& fit) {
    return elements_behind(*fit.holder, pointee_of(work, *fit.holder).size) ==
           static_cast<std::uint64_t>(fit.limit.value);
  };
  if (!std::ranges::all_of(fits, is_length)) std::erase_if(fits, is_length);
}

// A plain variable may also hold the thread's number or an argument. Unless the element is the thread's own,
// those must be within the limit.
bool is_only_source(const Fit& fit, const Work& work, std::uint64_t thread) {
  if (fit.position == thread) return true;
  const auto is_beyond = [&](const Number& each) {
    return each.name != fit.limit.name && (each.value >= fit.limit.value || each.value < 0);
  };
  return thread < static_cast<std::uint64_t>(fit.limit.value) &&
         std::ranges::none_of(numbers_of(work), is_beyond);
}

}  // namespace

std::optional<Cause> asserted_index(const Fault& fault, const Candidate& candidate) {
  if (fault.readings.assertions.empty()) return std::nullopt;
  const Assertion& assertion = fault.readings.assertions.front();
  const std::string& text = assertion.text;
  const std::vector<Comparison> comparisons = comparisons_in(text);
  const std::optional<Bound> bound = bound_in(comparisons);
  if (!bound) return std::nullopt;
  const Work& work = candidate.work;
  Rule rule{bound->included, text.starts_with("index out of bounds"), thread_number(assertion, work),
            comparisons.size() == 1};
  std::vector<Fit> fits = fits_of(fault, work, limits_of(work, *bound), rule);
  // Compared with an unsigned limit, a negative index is a huge one.
  if (fits.empty() && std::exchange(rule.allows_negative, false))
    fits = fits_of(fault, work, limits_of(work, *bound), rule);
  // Inductor asserts only what it has loaded.
  if (!bound->on_element && !rule.wraps)
    std::erase_if(fits, [&](const Fit& each) { return !is_only_source(each, work, rule.thread); });
  drop_lengths(work, fits);
  const auto agrees = [&](const Fit& each) {
    return each.value == fits.front().value && each.position == fits.front().position;
  };
  if (fits.empty() || !std::ranges::all_of(fits, agrees)) return std::nullopt;

  const Fit& fit = fits.front();
  std::vector<std::string> limits;
  for (const Fit& each : fits) {
    const std::string value = format_integer(each.limit.value);
    if (each.holder == fit.holder)
      limits.push_back(each.limit.name.empty() ? value : fmt::format("{} ({})", value, each.limit.name));
  }
  return because(fault, work, Degree::inferred,
                 fmt::format("element {} of {} is {}, and the limit is {}", format_count(fit.position),
                             name_of(work, *fit.holder), format_integer(fit.value), join(limits, " or ")),
                 fmt::format("Keep the indices at {} {}{} {}.", work.site().place,
                             fit.value < 0 ? "at or above 0 and " : "", rule.included ? "at most" : "below",
                             limits.size() == 1 ? format_integer(fit.limit.value) : "that limit"));
}

}  // namespace cudatrace::explain
