// Runs a helper program without the traced program being able to notice.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::stack {

// Runs `command` with `input` as its standard input and an empty environment, and returns its output:
// nothing if it cannot be started, and what it wrote so far if it is killed at `limit`.
// The program gets no SIGCHLD, its wait() sees no child, its fork handlers do not run, and none of its
// descriptors is taken or inherited. The calling thread's signals are held back meanwhile.
std::string run_hidden(const std::vector<std::string>& command, std::string_view input,
                       std::chrono::milliseconds limit);

}  // namespace cudatrace::stack
