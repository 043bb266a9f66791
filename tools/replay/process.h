// Runs the children of a replay, one at a time, and leaves nothing of them behind.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/poll.h"

namespace cudatrace::replay {

// A folder that only the user can read. While it lives, a signal that would end the command only makes
// run_process() throw, and ends the command once the folder is gone.
class Workroom {
 public:
  Workroom();
  ~Workroom();
  Workroom(const Workroom&) = delete;
  Workroom& operator=(const Workroom&) = delete;

  // A path in it at which there is nothing.
  std::string fresh(const char* name) const;

 private:
  std::string path_;
};

struct Process {
  std::vector<std::string> command;
  std::vector<std::pair<const char*, std::string>> variables;
  std::string log;  // gets all that it prints
  Seconds limit{};
  bool other_layout = false;  // of its address space, even where that is not random
};

// Returns what went wrong, such as "died of signal 9 (Killed)", or an empty string. The child and its own
// children are gone by then. Throws CannotReplay if they will not go.
std::string run_process(const Process& process);

// Takes out of the environment what would trace the children, or change how they load code and fault.
void clean_environment();

}  // namespace cudatrace::replay
