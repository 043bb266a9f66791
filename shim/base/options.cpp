#include "base/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/edit_distance.h"
#include "base/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kPrefix = "CUDATRACE_";

// Takes a number off the front of `text`, with the spaces after it.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec != std::errc{}) return std::nullopt;
  text = trim(text.substr(result.ptr - text.data()));
  return number;
}

template <typename Value>
bool choose(std::string_view text, Value& into,
            std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const std::string word = lower_case(text);
  const auto found = std::ranges::find_if(choices, [&](const auto& choice) { return choice.first == word; });
  if (found != choices.end()) into = found->second;
  return found != choices.end();
}

bool parse_switch(std::string_view text, bool& into) {
  return choose(text, into, {{"1", true}, {"on", true}, {"yes", true}, {"true", true}}) ||
         choose(text, into, {{"0", false}, {"off", false}, {"no", false}, {"false", false}});
}

bool parse_switch_or_auto(std::string_view text, std::optional<bool>& into) {
  bool on = false;
  if (!parse_switch(text, on)) return choose(text, into, {{"auto", std::nullopt}});
  into = on;
  return true;
}

bool parse_attribution(std::string_view text, Attribution& into) {
  using enum Attribution;
  return choose(text, into, {{"auto", automatic}, {"markers", markers}, {"sync", sync}, {"off", off}});
}

bool parse_on_error(std::string_view text, OnError& into) {
  return choose(text, into,
                {{"continue", OnError::go_on}, {"stop", OnError::stop}, {"abort", OnError::abort}});
}

bool parse_seconds(std::string_view text, double& into) {
  constexpr double kLongest = 1e9;  // so that it still fits a count of nanoseconds
  const auto seconds = take_number<double>(text);
  if (!seconds || !(*seconds >= 0 && *seconds <= kLongest)) return false;
  if (!text.empty() && lower_case(text) != "s") return false;
  into = *seconds;
  return true;
}

bool parse_size(std::string_view text, std::uint64_t& into) {
  const auto number = take_number<double>(text);
  int shift = 0;
  const bool has_unit = choose(text, shift, {{"b", 0}, {"k", 10}, {"kb", 10}, {"kib", 10}}) ||
                        choose(text, shift, {{"m", 20}, {"mb", 20}, {"mib", 20}}) ||
                        choose(text, shift, {{"g", 30}, {"gb", 30}, {"gib", 30}});
  if (!number || (!has_unit && !text.empty())) return false;
  const double bytes = std::ldexp(*number, shift);
  if (!(bytes >= 0 && bytes < 0x1p63)) return false;
  into = static_cast<std::uint64_t>(bytes);
  return true;
}

bool parse_size_or_auto(std::string_view text, std::optional<std::uint64_t>& into) {
  std::uint64_t bytes = 0;
  if (!parse_size(text, bytes)) return choose(text, into, {{"auto", std::nullopt}});
  into = bytes;
  return true;
}

bool parse_sizes(std::string_view text, SizeRange& into) {
  const std::size_t dash = text.find('-');
  const std::string_view least = trim(text.substr(0, dash));
  const std::string_view most = dash == std::string_view::npos ? least : trim(text.substr(dash + 1));
  SizeRange range;
  if (!least.empty() && !parse_size(least, range.least)) return false;
  if (!most.empty() && !parse_size(most, range.most)) return false;
  if ((least.empty() && most.empty()) || range.most == 0 || range.least > range.most) return false;
  into = range;
  return true;
}

bool parse_rate(std::string_view text, double& into) {
  const auto number = take_number<double>(text);
  std::optional<double> whole = 1;
  if (text == "%") {
    whole = 100;
    text = {};
  } else if (text.starts_with('/')) {
    text = trim(text.substr(1));
    whole = take_number<double>(text);
  }
  if (!number || !whole || !text.empty() || !(*number > 0 && *number <= *whole && std::isfinite(*whole)))
    return false;
  into = *number / *whole;
  return true;
}

bool parse_side(std::string_view text, bool& at_start) {
  return choose(text, at_start, {{"end", false}, {"start", true}});
}

bool parse_range(std::string_view text, LaunchRange& into) {
  const auto first = take_number<std::uint64_t>(text);
  auto last = first;
  if (text.starts_with('-')) {
    text = trim(text.substr(1));
    last = take_number<std::uint64_t>(text);
  }
  const LaunchRange range{first.value_or(1), last.value_or(UINT64_MAX)};
  if (!text.empty() || (!first && !last) || range.last == 0 || range.first > range.last) return false;
  into = range;
  return true;
}

bool parse_patterns(std::string_view text, Patterns& into) {
  into.list = split(text, ",\n");
  return true;
}

bool parse_text(std::string_view text, std::string& into) {
  into = text;
  return true;
}

bool parse_file(std::string_view text, std::string& into) { return parse_text(expand_home(text), into); }

// Nobody who types 1 or stdout means a file of that name.
bool parse_path(std::string_view text, std::string& into) {
  bool unused = false;
  const bool is_word =
      parse_switch(text, unused) || choose(text, unused, {{"stdout", true}, {"stderr", true}, {"-", true}});
  return !is_word && expand_path(text) && parse_file(text, into);
}

bool parse_log(std::string_view text, std::string& into) {
  return parse_path(lower_case(text) == "stderr" ? "" : text, into);
}

template <auto field, auto parse>
bool set(std::string_view text, Options& into) {
  return parse(text, into.*field);
}

template <auto field, auto parse>
bool set_guard(std::string_view text, Options& into) {
  return parse(text, into.guard.*field);
}

constexpr auto kTable = std::to_array<Option>({
    {"attribution", "auto, markers, sync or off", "auto",
     "How a GPU fault is traced to its launch: by the driver's own counters where they prove to work, "
     "by markers behind each launch, by waiting after each launch, or not at all",
     set<&Options::attribution, parse_attribution>},
    {"marker-kernels", "1 or 0", "1",
     "Let markers be kernels where that is faster; 0 keeps them out of a profile, but leaves graphs without "
     "markers and rules out counters",
     set<&Options::marker_kernels, parse_switch>},
    {"sync-kernels", "patterns, with commas between", "", "In sync mode, wait only after kernels that match",
     set<&Options::sync_kernels, parse_patterns>},
    {"sync-launches", "launch numbers: 7, 100-200 or 100-", "",
     "In sync mode, wait only after these launches", set<&Options::sync_launches, parse_range>},
    {"sync-seconds", "a number of seconds", "2", "In sync mode, give up a wait after this long",
     set<&Options::sync_seconds, parse_seconds>},
    {"hang-seconds", "a number of seconds", "60", "Report a wait that lasts this long; 0 turns that off",
     set<&Options::hang_seconds, parse_seconds>},
    {"evidence", "1 or 0", "1",
     "After a GPU fault, ask the driver for the address and the instruction, and read GPU memory",
     set<&Options::evidence, parse_switch>},
    {"evidence-max-size", "a size such as 500K, 64M or 2G", "256M",
     "Read at most this much GPU memory after a fault", set<&Options::evidence_max_bytes, parse_size>},
    {"snapshot", "a folder that may use %p, %h, %q{VAR} and %%", "",
     "After a GPU fault, save the launch with its memory in this folder, for cudatrace replay",
     set<&Options::snapshot, parse_path>},
    {"snapshot-max-size", "a size such as 500K, 64M or 2G", "4G",
     "Save at most this much memory in a snapshot", set<&Options::snapshot_max_bytes, parse_size>},
    {"static-runtime", "1, 0 or auto", "auto",
     "Also see the errors that a static cudart raises without the driver; auto leaves out files with over 64 "
     "MiB of code",
     set<&Options::static_runtime, parse_switch_or_auto>},
    {"guard", "", "0",
     "Put unmapped memory behind each GPU allocation, so that overruns and stale pointers show",
     set_guard<&GuardOptions::on, parse_switch>},
    {"guard-side", "end or start", "end", "The side of an allocation that meets unmapped memory",
     set_guard<&GuardOptions::at_start, parse_side>},
    {"guard-sizes", "sizes in bytes: 4000, 4K-16M, 1M- or -64K", "", "Guard only allocations of these sizes",
     set_guard<&GuardOptions::sizes, parse_sizes>},
    {"guard-places", "places, with commas between", "",
     "Guard only what is allocated under one of these: FILE:LINE, a file, a function, a library or a package",
     set_guard<&GuardOptions::places, parse_patterns>},
    {"guard-skip", "places, with commas between", "", "Do not guard what is allocated under one of these",
     set_guard<&GuardOptions::skip, parse_patterns>},
    {"guard-rate", "a share such as 10%, 0.1 or 1/10", "100%",
     "Guard this share of the allocations, chosen at random", set_guard<&GuardOptions::rate, parse_rate>},
    {"guard-max-padding", "auto, or a size such as 500M or 2G", "auto",
     "The most memory of each GPU that the guard's padding may take; auto is a sixteenth of what is free",
     set_guard<&GuardOptions::max_padding, parse_size_or_auto>},
    {"own-packages", "names, with commas between", "",
     "Count these installed packages and libraries as your own code",
     set<&Options::own_packages, parse_patterns>},
    {"log", "stderr, or a path that may use %p, %h, %q{VAR} and %%", "stderr", "Where the text goes",
     set<&Options::log, parse_log>},
    {"json", "a path that may use %p, %h, %q{VAR} and %%", "", "Also write JSON Lines to this file",
     set<&Options::json, parse_path>},
    {"notes", "", "0", "Show routine failures in the text too", set<&Options::notes, parse_switch>},
    {"suppress", "rules, with commas between", "",
     "Leave out findings that match a rule: ID, kernel:PATTERN, module:PATTERN or FILE:LINE. "
     "ID: may stand before the last three",
     set<&Options::suppress, parse_text>},
    {"suppress-file", "a path", "", "Read more such rules from this file, one on each line",
     set<&Options::suppress_file, parse_file>},
    {"on-error", "continue, stop or abort", "continue",
     "What the process does at its first error: go on, stop for a debugger, or abort",
     set<&Options::on_error, parse_on_error>},
    {"trace", "", "0", "Record every CUDA call: in the JSON log if there is one, otherwise in the text",
     set<&Options::trace, parse_switch>},
    {"trace-calls", "patterns, with commas between", "", "Trace only calls that match",
     set<&Options::trace_calls, parse_patterns>},
    {"trace-skip", "patterns, with commas between", "", "Do not trace calls that match",
     set<&Options::trace_skip, parse_patterns>},
    {"trace-max-size", "a size such as 500K, 64M or 2G", "256M",
     "After a process has written this much trace, only count its calls",
     set<&Options::trace_max_bytes, parse_size>},
    {"flight-recorder", "", "0",
     "Keep the last calls and launches beside the JSON log, in a file that outlives a crash",
     set<&Options::flight_recorder, parse_switch>},
});

std::string describe_unknown(std::string_view variable) {
  const auto distance = [&](const Option& option) {
    const std::string known = lower_case(option.variable());
    const std::string typed = lower_case(variable);
    return known.starts_with(typed) && known != typed ? 2 : edit_distance(typed, known);
  };
  const Option& nearest = *std::ranges::min_element(
      kTable, [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
  if (distance(nearest) > 2) return fmt::format("ignoring {}: there is no such option", variable);
  return fmt::format("ignoring {}: there is no such option; did you mean {}?", variable, nearest.variable());
}

void apply(std::string_view variable, std::string_view value, Options& into) {
  // The project's build and tests use this one.
  if (variable == "CUDATRACE_BUILD" || value.empty()) return;
  const auto* option =
      std::ranges::find_if(kTable, [&](const Option& row) { return row.variable() == variable; });
  if (option == kTable.end()) {
    into.problems.push_back(describe_unknown(variable));
  } else if (!option->parse(value, into)) {
    into.problems.push_back(fmt::format("ignoring {}={}: it takes {}", variable, value,
                                        option->takes.empty() ? "1 or 0" : option->takes));
  }
}

}  // namespace

bool Patterns::match(std::string_view name) const {
  if (list.empty()) return false;
  const std::string text = lower_case(name);
  return std::ranges::any_of(list, [&](const std::string& each) {
    const std::string pattern = lower_case(each);
    // A pasted name may hold brackets, which fnmatch would read as a set.
    return contains(text, pattern) || fnmatch(("*" + pattern + "*").c_str(), text.c_str(), 0) == 0;
  });
}

std::string Option::variable() const {
  std::string result(kPrefix);
  for (const char letter : name) result += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  return result;
}

std::span<const Option> option_table() { return kTable; }

Options parse_options(const char* const* environment) {
  Options result;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::size_t equals = entry.find('=');
    if (equals == std::string_view::npos) continue;
    if (lower_case(entry.substr(0, kPrefix.size())) != lower_case(kPrefix)) continue;
    apply(entry.substr(0, equals), trim(entry.substr(equals + 1)), result);
  }
  if (result.flight_recorder && result.json.empty()) {
    result.flight_recorder = false;
    result.problems.emplace_back("ignoring CUDATRACE_FLIGHT_RECORDER: it needs CUDATRACE_JSON too");
  }
  if (result.snapshot.empty() && result.snapshot_max_bytes != Options{}.snapshot_max_bytes) {
    result.problems.emplace_back(
        "ignoring CUDATRACE_SNAPSHOT_MAX_SIZE: it needs CUDATRACE_SNAPSHOT (--snapshot) too");
  }
  if (!result.snapshot.empty() && (!result.evidence || result.attribution == Attribution::off)) {
    result.snapshot.clear();
    result.problems.push_back(
        fmt::format("ignoring CUDATRACE_SNAPSHOT: it cannot work with {}",
                    result.evidence ? "CUDATRACE_ATTRIBUTION=off" : "CUDATRACE_EVIDENCE=0"));
  }
  if (!result.trace && !(result.trace_calls.empty() && result.trace_skip.empty()))
    result.problems.emplace_back("ignoring the trace's filters: they need CUDATRACE_TRACE=1 (--trace) too");
  if (!result.guard.on && result.guard != GuardOptions{})
    result.problems.emplace_back("ignoring the guard's options: they need CUDATRACE_GUARD=1 (--guard) too");
  if (result.attribution != Attribution::sync &&
      (!result.sync_kernels.empty() || result.sync_launches != LaunchRange{}))
    result.problems.emplace_back(
        "ignoring the choice of launches to wait for: it needs CUDATRACE_ATTRIBUTION=sync too");
  return result;
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string expand_home(std::string_view path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + std::string(path.substr(1)) : std::string(path);
}

std::optional<std::string> expand_path(std::string_view pattern) {
  std::string path;
  while (!pattern.empty()) {
    std::size_t used = 2;
    if (pattern.front() != '%') {
      path += pattern.front();
      used = 1;
    } else if (pattern.starts_with("%%")) {
      path += '%';
    } else if (pattern.starts_with("%p")) {
      path += std::to_string(getpid());
    } else if (pattern.starts_with("%h")) {
      path += host_name();
    } else if (pattern.starts_with("%q{") && contains(pattern, "}")) {
      used = pattern.find('}') + 1;
      const char* value = std::getenv(std::string(pattern.substr(3, used - 4)).c_str());
      if (value != nullptr) path += value;
    } else {
      return std::nullopt;
    }
    pattern.remove_prefix(used);
  }
  return path;
}

const Options& detail::read_options() {
  const Options* fresh = new Options(parse_options(environ));
  const Options* stored = nullptr;
  if (parsed_options.compare_exchange_strong(stored, fresh)) return *fresh;
  delete fresh;
  return *stored;
}

}  // namespace cudatrace
