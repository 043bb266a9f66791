// How two runs differ.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "diff/divergence.h"
#include "log/redact.h"
#include "log/setup.h"

namespace cudatrace::tools {

// For each name whose values differ, those that it has in A and in B.
using Differences = std::map<std::string, std::array<std::set<std::string>, 2>>;

struct Comparison {
  Differences outcome;
  std::map<Topic, Differences> setup;  // only the topics that differ
  bool calls_compared = false;
  std::vector<Divergence> divergences;

  bool differs() const { return !outcome.empty() || !setup.empty() || !divergences.empty(); }
};

// Compares what was logged, and gives it masked: two values differ even if their masks are the same.
Comparison compare(const TracedRun& a, const TracedRun& b, const Redactor& redactor);

}  // namespace cudatrace::tools
