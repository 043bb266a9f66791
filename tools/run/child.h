// Runs a command as if nothing stood between it and its caller.
#pragma once

#include <string>
#include <vector>

namespace cudatrace::tools {

struct ChildResult {
  int status = 0;      // as wait() gives it
  int exec_error = 0;  // an errno value, if the command could not be started
};

// The child shares our terminal and process group. Signals sent to us alone are passed on to it. They stay
// blocked afterwards, so that a second Ctrl-C does not cost the report.
ChildResult run_child(const std::vector<std::string>& command);

// Returns the child's exit code or, if a signal killed it, dies of the same.
int end_like(int status);

}  // namespace cudatrace::tools
