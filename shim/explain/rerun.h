// How the program was run, and so what a second run can add.
#pragma once

#include <string>

namespace cudatrace::explain {

// The texts are quoted for a shell, and hold no backtick.
struct Rerun {
  std::string command;   // empty if it is not the one that the user typed, or is not fit to repeat
  std::string snapshot;  // the folder that this fault is being saved in
  bool can_snapshot = true;
  bool guarded = false;
  std::string guard_flags;  // for the guard's options that are set, each with a space before it
};

}  // namespace cudatrace::explain
