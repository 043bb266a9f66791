// An index that leads from a pointer argument to the faulting address: an argument, or an element of a
// buffer.
#include <fmt/core.h>
#include <algorithm>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr std::size_t kMostRowLengths = 8;
// A row whose length is only in the kernel's code is guessed only where chance cannot make it fit.
constexpr std::int64_t kFarAway = 1 << 28;
constexpr std::int64_t kLongestGuessedRow = 1 << 14;

// From the plainest explanation to the one that assumes most.
enum class Scaling { by_element, by_row_argument, by_guessed_row };

// The indices that would lead from one pointer to the access, at one stride.
struct Window {
  const Pointer* base;
  Scaling scaling;
  std::int64_t stride;
  std::int64_t low;
  std::int64_t high;  // included
};

struct Match {
  const Window* window;
  std::string name;  // of the index
  std::int64_t value;
  std::optional<Integers> buffer;
  const Pointer* holder = nullptr;  // of the buffer
};

std::int64_t floor_divide(std::int64_t number, std::int64_t by) {
  return number / by - (number % by < 0 ? 1 : 0);
}

std::int64_t distance_from(const Pointer& base, const Touched& touched) {
  return static_cast<std::int64_t>(touched.address - base.where.address);
}

// Without a type, or as bytes, the elements may have any of the usual sizes.
std::vector<std::int64_t> element_sizes(const Scalar& type) {
  return type.size > 1 ? std::vector{static_cast<std::int64_t>(type.size)}
                       : std::vector<std::int64_t>{4, 2, 8, 1, 16};
}

void add_windows(std::vector<Window>& windows, const Work& work, const Pointer& base,
                 const Touched& touched) {
  const std::int64_t distance = distance_from(base, touched);
  const auto add = [&](Scaling scaling, std::int64_t stride) {
    const Window window{&base, scaling, stride, floor_divide(distance, stride),
                        floor_divide(distance + static_cast<std::int64_t>(touched.within) - 1, stride)};
    if (window.low > 1 || window.high < 0) windows.push_back(window);
  };
  std::vector<Number> lengths = numbers_of(work);
  std::erase_if(lengths, [](const Number& each) { return each.value < 2 || each.value > INT_MAX; });
  lengths.resize(std::min(lengths.size(), kMostRowLengths));
  for (const std::int64_t size : element_sizes(pointee_of(work, base))) {
    add(Scaling::by_element, size);
    for (const Number& length : lengths) add(Scaling::by_row_argument, size * length.value);
  }
  for (std::int64_t stride = 2;
       (distance >= kFarAway || distance <= -kFarAway) && stride <= kLongestGuessedRow; stride *= 2)
    add(Scaling::by_guessed_row, stride);
}

std::vector<Window> windows_of(const Fault& fault, const Work& work, const Touched& touched) {
  const bool writes = !fault.readings.pages.empty() &&
                      fault.readings.pages.front().kind != AccessKind::read &&
                      fault.readings.pages.front().kind != AccessKind::unknown;
  std::vector<Window> windows;
  for (const Pointer& base : work.pointers) {
    if (base.where.kind == Placement::Kind::inside && !(writes && pointee_of(work, base).constant))
      add_windows(windows, work, base, touched);
  }
  std::ranges::stable_sort(windows, {}, &Window::scaling);
  return windows;
}

// Each thread may add its own number to an argument, so the access can lie that much further on.
std::optional<Match> match_argument(const Work& work, const Window& window) {
  const auto threads = static_cast<std::int64_t>(std::min<std::uint64_t>(volume(work.shape.grid), INT_MAX) *
                                                 volume(work.shape.block));
  for (const Number& each : numbers_of(work)) {
    const bool is_offset =
        window.scaling == Scaling::by_element && (each.value < 0 || each.value / 2 > threads);
    const bool is_own_length =
        window.scaling == Scaling::by_row_argument && each.value > 0 && window.stride % each.value == 0;
    if (each.value <= window.high && each.value >= window.low - (is_offset ? threads : 0) && !is_own_length)
      return Match{&window, each.name, each.value};
  }
  return std::nullopt;
}

// How far a buffer without a type still looks like indices.
std::size_t plausible_length(const Integers& indices) {
  std::size_t odd = 0;
  std::size_t length = 0;
  for (; length < std::min(indices.size(), kMostElements) && (indices.type.integer || odd <= 4 + length / 16);
       ++length)
    odd += indices[length] > kLargestPlainIndex || indices[length] < -kLargestPlainIndex ? 1 : 0;
  return length;
}

// One pass over the buffer serves all windows of one scaling.
std::optional<Match> match_element(const Work& work, const Pointer& holder, const Integers& indices,
                                   std::span<const Window> windows) {
  std::int64_t nearest = INT64_MAX;
  for (const Window& window : windows)
    nearest = std::min(nearest, window.low > 0 ? window.low : -(window.high + 1));
  const std::size_t length = plausible_length(indices);
  for (std::size_t i = 0; i < length; ++i) {
    const std::int64_t value = indices[i];
    if (value >= 0 ? value < nearest : value >= -nearest) continue;
    for (const Window& window : windows) {
      if (value >= window.low && value <= window.high && window.base != &holder)
        return Match{&window, fmt::format("element {} of {}", format_count(i), name_of(work, holder)), value,
                     indices, &holder};
    }
  }
  return std::nullopt;
}

std::optional<Match> find_match(const Fault& fault, const Work& work, std::span<const Window> windows) {
  for (const Window& window : windows) {
    if (auto match = match_argument(work, window)) return match;
  }
  for (const Pointer& holder : work.pointers) {
    for (const Integers& indices : as_indices(fault, work, holder)) {
      if (auto match = match_element(work, holder, indices, windows)) return match;
    }
  }
  return std::nullopt;
}

// Small buffers lie so close together that one index can lead to the page from several.
std::string name_bases(const Work& work, const Match& match, std::span<const Window> windows, bool& several) {
  std::vector<std::string> names = {name_of(work, *match.window->base)};
  for (const Window& other : windows) {
    const bool holds_index = match.buffer && contains(match.name, " of " + name_of(work, *other.base));
    if (other.base->where.address != match.window->base->where.address &&
        other.stride == match.window->stride && match.value >= other.low && match.value <= other.high &&
        !holds_index && std::ranges::count(names, name_of(work, *other.base)) == 0) {
      names.push_back(name_of(work, *other.base));
    }
  }
  several = names.size() > 1;
  return join(names, " or ");
}

std::string count_others(const Integers& indices, std::int64_t limit) {
  std::size_t bad = 0;
  for (std::size_t i = 0; i < indices.size(); ++i) bad += indices[i] < 0 || indices[i] >= limit ? 1 : 0;
  if (bad <= 1) return fmt::format("the rest of those {} indices are in range", format_count(indices.size()));
  return fmt::format("{} of those {} indices are out of range", format_count(bad),
                     format_count(indices.size()));
}

Cause word_match(const Fault& fault, const Work& work, const Match& match, std::span<const Window> windows) {
  const Window& window = *match.window;
  bool several = false;
  const std::string table = name_bases(work, match, windows, several);
  const bool by_element = window.scaling == Scaling::by_element;
  const bool sure_of_stride =
      by_element ? pointee_of(work, *window.base).size == static_cast<std::size_t>(window.stride)
                 : window.scaling == Scaling::by_row_argument;
  const std::uint64_t length = several ? 0 : elements_behind(*window.base, window.stride).value_or(0);
  const std::string unit =
      sure_of_stride && by_element
          ? "element"
          : fmt::format("{}-byte {}", format_count(window.stride), by_element ? "element" : "row");
  const std::string place = work.site().place;
  const Block& block = window.base->where.block;
  const bool is_tensor = block.tensor && !several;

  Cause cause = because(
      fault, work, Degree::inferred,
      fmt::format("{} is {}, which leads {} {}{}", match.name, format_integer(match.value),
                  match.value < 0 ? "before the start of" : "past the end of",
                  is_tensor ? name_with_tensor(work, *window.base) : table,
                  length == 0 ? "" : (is_tensor ? ", which has " : ", a buffer of ") + counted(length, unit)),
      length != 0 ? fmt::format("Keep that index from 0 to {} at {}.", format_count(length - 1), place)
                  : fmt::format("Keep that index within {} at {}.", table, place));
  std::string evidence = fmt::format("{} steps of {} from {} reach that address", format_integer(match.value),
                                     counted(window.stride, "byte"), table);
  // What follows a tensor's real end is no index.
  if (match.buffer && match.buffer->type.integer && length != 0 && match.buffer->size() > 1 &&
      elements_behind(*match.holder, 1))
    evidence += "; " + count_others(*match.buffer, static_cast<std::int64_t>(length));
  cause.rows = {{"evidence", evidence}};
  if (match.holder != nullptr && match.holder->where.block.tensor)
    cause.rows.push_back({"evidence", "that index is in " + describe(match.holder->where.block)});
  cause.base = *window.base;
  if (length != 0 || is_tensor) cause.related = {{"allocated", block.made.stack}};
  return cause;
}

}  // namespace

std::optional<Cause> bad_index(const Fault& fault, const Candidate& candidate) {
  const std::optional<Touched> touched = touched_by(fault.readings);
  // Where the threads' own numbers reach that far, an index that fits too does so by chance.
  if (!touched || overrun(fault, candidate)) return std::nullopt;
  const std::vector<Window> windows = windows_of(fault, candidate.work, *touched);
  for (const Scaling scaling : {Scaling::by_element, Scaling::by_row_argument, Scaling::by_guessed_row}) {
    const std::span<const Window> some(std::ranges::lower_bound(windows, scaling, {}, &Window::scaling),
                                       std::ranges::upper_bound(windows, scaling, {}, &Window::scaling));
    if (const auto match = some.empty() ? std::nullopt : find_match(fault, candidate.work, some))
      return word_match(fault, candidate.work, *match, some);
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
