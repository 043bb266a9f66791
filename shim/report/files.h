// Writing that cannot harm the traced program: no descriptor stays open, no signal is raised, and
// no wait is unbounded.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace cudatrace::report {

// The mode of a new file that is not masked.
constexpr unsigned kOwnerOnly = 0600;

// Call when the library is loaded. It remembers the working folder and what stderr is, so that a later
// chdir or a reused descriptor 2 cannot misdirect a log. Allocates nothing.
void at_load();

struct Written {
  std::size_t bytes = 0;
  int error = 0;  // an errno value
};
Written append_to_file(const std::string& path, std::string_view text);
// Writes nothing if descriptor 2 may be one of the program's data files.
void write_to_stderr(std::string_view text);

// An absolute path. A relative one counts from where the process started.
std::string from_start_directory(const std::string& path);
std::string error_text(int error);

}  // namespace cudatrace::report
