// Runs work in a child process, so that a driver that hangs or crashes takes only the child with it.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace cudatrace::tools {

struct ChildResult {
  std::string answer;   // what the work returned
  std::string problem;  // empty if it did return: "did not finish in 30 s", "died of Segmentation fault"
  bool timed_out = false;
};

// The work may replace itself with another program, which then has to exit with 0. What the child
// prints is dropped, except that the last line is part of a problem.
ChildResult run_in_child(const std::function<std::string()>& work, std::chrono::milliseconds limit);

}  // namespace cudatrace::tools
