// The options. Each is declared once, in the table of options.cpp, which parsing and help come from.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

enum class Attribution { automatic, markers, sync, off };
enum class OnError { go_on, stop, abort };

// Comma-separated shell patterns. A pattern matches anywhere in a name, whatever the letter case.
struct Patterns {
  std::vector<std::string> list;

  bool empty() const { return list.empty(); }
  bool match(std::string_view name) const;
  bool operator==(const Patterns&) const = default;
};

// Launch numbers, both ends included.
struct LaunchRange {
  std::uint64_t first = 1;
  std::uint64_t last = UINT64_MAX;

  bool holds(std::uint64_t launch) const { return launch >= first && launch <= last; }
  bool operator==(const LaunchRange&) const = default;
};

// Both ends included.
struct SizeRange {
  std::uint64_t least = 0;
  std::uint64_t most = UINT64_MAX;

  bool holds(std::uint64_t bytes) const { return bytes >= least && bytes <= most; }
  bool operator==(const SizeRange&) const = default;
};

struct GuardOptions {
  bool on = false;
  bool at_start = false;
  SizeRange sizes;
  Patterns places;  // empty: all
  Patterns skip;
  double rate = 1;
  std::optional<std::uint64_t> max_padding;  // none: a share of the free memory

  bool operator==(const GuardOptions&) const = default;
};

struct Options {
  Attribution attribution = Attribution::automatic;
  bool marker_kernels = true;
  double hang_seconds = 60;
  Patterns sync_kernels;  // empty: all
  LaunchRange sync_launches;
  double sync_seconds = 2;
  bool evidence = true;
  std::uint64_t evidence_max_bytes = 256 << 20;
  std::optional<bool> static_runtime;  // none: in files that are quick to search
  Patterns own_packages;
  std::string log;   // a path pattern; empty: stderr
  std::string json;  // a path pattern; empty: none
  bool notes = false;
  std::string suppress;
  std::string suppress_file;
  OnError on_error = OnError::go_on;
  bool trace = false;
  Patterns trace_calls;  // empty: all
  Patterns trace_skip;
  std::uint64_t trace_max_bytes = 256 << 20;
  bool flight_recorder = false;
  GuardOptions guard;
  std::string snapshot;  // a folder's path pattern; empty: none
  std::uint64_t snapshot_max_bytes = std::uint64_t{4} << 30;

  // One line for each variable that was ignored.
  std::vector<std::string> problems;

  bool operator==(const Options&) const = default;
};

// A row of the table.
struct Option {
  std::string_view name;      // "hang-seconds": the flag of `cudatrace run`
  std::string_view takes;     // the values that it accepts, in words; empty for a switch
  std::string_view fallback;  // the default, as a user would type it
  std::string_view help;
  // Stores a trimmed value. Returns false, and changes nothing, if it is not valid.
  bool (*parse)(std::string_view value, Options& into);

  // "CUDATRACE_HANG_SECONDS".
  std::string variable() const;
};

std::span<const Option> option_table();

// `environment` is a null-terminated list of NAME=VALUE. An empty value is the same as none.
Options parse_options(const char* const* environment);

// Expands a leading ~/, which a shell leaves alone in --out=~/logs or between quotes.
std::string expand_home(std::string_view path);
// Expands %p, %h, %q{VAR} and %% in a path. Empty if the path has any other use of %.
std::optional<std::string> expand_path(std::string_view pattern);
std::string host_name();

namespace detail {
inline constinit std::atomic<const Options*> parsed_options = nullptr;
const Options& read_options();
}  // namespace detail

// Read from the environment on first use. A forked child keeps its parent's.
inline const Options& options() {
  const Options* parsed = detail::parsed_options.load(std::memory_order_acquire);
  return parsed != nullptr ? *parsed : detail::read_options();
}

}  // namespace cudatrace
