// Gives native frames their source lines, through the helper program libexec/cudatrace/symbolize.
// symbolize/main.cpp describes what is said to it.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "stack/stack.h"

namespace cudatrace::stack {

struct Symbolizer {
  // The helper of the installed tree that this library or command is in.
  static std::string installed_program();

  // For each native frame (module, offset, and if known build id and function), the frames that it
  // stands for: inlined calls first, then the function itself. A frame of which nothing more is known
  // comes back as it is, as all do if the helper is missing. Call assign_owners() on a finished stack.
  // Equal frames are looked up once.
  std::vector<std::vector<Frame>> expand(const std::vector<Frame>& frames) const;

  std::string program = installed_program();
  // Searched for a file with a frame's build id: .build-id/xx/rest.debug, NAME.debug and NAME.
  std::vector<std::string> debug_folders;
  std::chrono::milliseconds limit{5000};
};

}  // namespace cudatrace::stack
