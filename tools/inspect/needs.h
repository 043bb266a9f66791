// The libraries that the inspected files need and that cannot be found.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "image/elf.h"
#include "inputs.h"

namespace cudatrace::inspect {

struct MissingLibrary {
  std::string name;
  std::vector<std::string> needed_by;
  bool from_driver = false;  // any machine with a GPU has it
  // An executable on the command line cannot start without it. A library's needs prove less, because
  // the program may have loaded them by then, as `import torch` does for an extension.
  bool stops_program = false;
};

class Needs {
 public:
  // Any file among the inputs meets a need for its name.
  void offer(const std::string& name);
  void add(const Input& input, const image::Elf& elf);
  std::vector<MissingLibrary> missing() const;

 private:
  void follow_program(const std::string& program);
  void add_unmet(const std::string& name, const std::string& requester, bool stops_program);

  std::set<std::string, std::less<>> offered_;
  std::map<std::string, MissingLibrary> unmet_;
  std::map<std::string, bool> found_;  // by the name and all that the search depends on
};

}  // namespace cudatrace::inspect
