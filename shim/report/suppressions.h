// The findings that the user asked not to see.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/options.h"
#include "report/finding.h"

namespace cudatrace::report {

class Suppressions {
 public:
  // Reads the rules of CUDATRACE_SUPPRESS and CUDATRACE_SUPPRESS_FILE.
  explicit Suppressions(const Options& options);

  bool cover(const Finding& finding) const;
  // One line for each rule or file that was ignored.
  const std::vector<std::string>& problems() const { return problems_; }

 private:
  // An empty part matches every finding.
  struct Rule {
    std::string id;
    Patterns kernel;
    Patterns module;
    std::string file;  // with `line`: a frame of its stack
    int line = 0;
  };

  void add(std::string_view rule, std::string_view origin);
  void add_file(const std::string& path);

  std::vector<Rule> rules_;
  std::vector<std::string> problems_;
};

}  // namespace cudatrace::report
