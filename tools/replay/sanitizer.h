// Finds compute-sanitizer, and boils down what it prints: a report for each thread that went astray.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/gpu.h"

namespace cudatrace::replay {

// Throws CannotReplay if there is none.
std::string find_sanitizer();
// The words that go before the program's.
std::vector<std::string> sanitizer_command(const std::string& sanitizer, const std::string& log);

// All reports of one kind at one instruction.
struct SanitizerError {
  std::string what;                 // "Invalid __global__ read of size 4 bytes"
  std::vector<std::string> frames;  // innermost first: "a.cu:5 in f"
  // Of the first report, in the grid's order.
  std::optional<Dimensions> thread;
  Dimensions block{};
  std::string access;  // "Access to 0x7f0000000000 is out of bounds"
  std::size_t count = 0;
};

struct SanitizerReport {
  std::vector<SanitizerError> errors;
  std::size_t total = 0;  // by its own count, which includes those that it did not print
  std::string complaint;  // its first line that is no report
};

SanitizerReport read_sanitizer_log(std::string_view log);

}  // namespace cudatrace::replay
