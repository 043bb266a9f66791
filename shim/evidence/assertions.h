// The device-side assertions that libcuda prints.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "report/finding.h"

namespace cudatrace::evidence {

// FILE:LINE: FUNCTION: block: [X,Y,Z], thread: [X,Y,Z] Assertion `TEXT` failed.
std::optional<Assertion> parse_assertion(std::string_view line);

// Puts the driver's small pieces together. Not thread-safe.
class PrintedAssertions {
 public:
  static constexpr std::size_t kLongestLine = 64 << 10;

  // A piece of text that a thread has printed to stderr.
  void add(std::thread::id thread, std::string_view piece);

  // The first few, and then the first of each other place in the source, up to a bound.
  const std::vector<Assertion>& kept() const { return kept_; }
  std::uint64_t count() const { return count_; }

 private:
  void keep(Assertion assertion);

  std::map<std::thread::id, std::string> unfinished_;
  std::vector<Assertion> kept_;
  std::uint64_t count_ = 0;
};

}  // namespace cudatrace::evidence
