// What came of running one launch once. The child that ran it hands this to the command as JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.h"

namespace cudatrace::replay {

struct Outcome {
  enum class End {
    not_run,
    addresses_taken,  // not run, but another process may fare better
    timed_out,
    clean,
    faulted,
  };

  End end = End::not_run;
  std::string problem;  // why it was not run
  int error = 0;
  std::vector<std::uint64_t> addresses;  // of pages, or exact, as the driver tells them
  std::string access;                    // of the first: "a read in the page at 0x7f0000000000"
  std::vector<Assertion> assertions;     // the first, if there was one
  std::vector<std::string> lacks;        // what could not be restored
};

std::string encode(const Outcome& outcome);
std::optional<Outcome> decode_outcome(const std::string& text);

}  // namespace cudatrace::replay
