// The arguments of faulting work, each placed in the ledger, and what they suggest.
#pragma once

#include "checks/running.h"
#include "report/finding.h"

namespace cudatrace::checks {

// What looks wrong about an argument. It is a likely cause, never a proven one.
struct Clue {
  int weight = 0;       // the heaviest leads the report
  std::string summary;  // "argument 1 is null"
  std::string fix;      // empty if the fault's usual advice is best
  std::vector<Related> related;
};

struct ArgumentReport {
  std::vector<Detail> rows;
  std::optional<Clue> clue;
};

ArgumentReport examine_arguments(const Running& running, int error);

// The parameter types in a demangled name; empty if it shows none.
std::vector<std::string> parameter_types(std::string_view demangled);

}  // namespace cudatrace::checks
