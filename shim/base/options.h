// The options. Each is declared once, in the table of options.cpp, which parsing and help come from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

enum class Attribution { markers, sync, off };

// Comma-separated shell patterns. A pattern matches anywhere in a name, whatever the letter case.
struct Patterns {
  std::vector<std::string> list;

  bool empty() const { return list.empty(); }
  bool match(std::string_view name) const;
};

// Launch numbers, both ends included.
struct LaunchRange {
  std::uint64_t first = 1;
  std::uint64_t last = UINT64_MAX;

  bool holds(std::uint64_t launch) const { return launch >= first && launch <= last; }
};

struct Options {
  Attribution attribution = Attribution::markers;
  double hang_seconds = 60;
  Patterns sync_kernels;  // empty: all
  LaunchRange sync_launches;
  double sync_seconds = 2;
};

// Read from the environment on first use.
const Options& options();

}  // namespace cudatrace
