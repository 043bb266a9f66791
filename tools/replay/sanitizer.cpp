#include "replay/sanitizer.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "evidence/device_code.h"
#include "replay/status.h"

namespace cudatrace::replay {
namespace {

constexpr std::string_view kMargin = "=========";

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

// "f(int)+0x30 in a.cu:5" gives "a.cu:5 in f". Other forms stay as they are.
std::string reworded(std::string_view frame) {
  const std::size_t offset = frame.find("+0x");
  const std::size_t in = frame.find(" in ", offset);
  if (in == std::string_view::npos) return std::string(frame);
  return fmt::format("{} in {}", frame.substr(in + 4),
                     stack::short_name(evidence::readable_name(frame.substr(0, offset))));
}

void add_detail(std::string_view line, SanitizerError& error) {
  Dimensions thread{};
  Dimensions block{};
  if (take(line, "at ") || take(line, "Device Frame:")) {
    error.frames.push_back(reworded(line));
  } else if (std::sscanf(std::string(line).c_str(), "by thread (%9u,%9u,%9u) in block (%9u,%9u,%9u)",
                         &thread[0], &thread[1], &thread[2], &block[0], &block[1], &block[2]) == 6) {
    error.thread = thread;
    error.block = block;
  } else if (line.starts_with("Access ") || line.starts_with("Address ")) {
    // Its next line names the nearest allocation, which is the replay's and not the program's.
    error.access = line;
  }
}

auto order_of(const SanitizerError& error) {
  const Dimensions thread = error.thread.value_or(Dimensions{});
  return std::tuple(error.block[2], error.block[1], error.block[0], thread[2], thread[1], thread[0]);
}

void add_error(SanitizerError error, SanitizerReport& report) {
  if (error.frames.empty() && !error.thread) {
    if (report.complaint.empty()) report.complaint = error.what;
    return;
  }
  const auto known = std::ranges::find_if(report.errors, [&](const SanitizerError& each) {
    return each.what == error.what && each.frames == error.frames;
  });
  if (known == report.errors.end()) {
    report.errors.push_back(std::move(error));
    report.errors.back().count = 1;
    return;
  }
  error.count = ++known->count;
  if (order_of(error) < order_of(*known)) *known = std::move(error);
}

}  // namespace

std::string find_sanitizer() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(trim(value != nullptr ? value : ""));
  };
  std::vector<std::string> folders = split(variable("PATH"), ":");
  for (const std::string& toolkit :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) folders.insert(folders.end(), {toolkit + "/bin", toolkit + "/compute-sanitizer"});
  }
  for (const std::string& folder : folders) {
    std::string path = folder + "/compute-sanitizer";
    if (InputFile(path).error() == 0 && access(path.c_str(), X_OK) == 0) return path;
  }
  throw CannotReplay(
      "--sanitize needs compute-sanitizer, which is not in PATH, CUDA_HOME or /usr/local/cuda. It comes with "
      "the "
      "CUDA toolkit. Without --sanitize, a replay gives the line, block and warp");
}

std::vector<std::string> sanitizer_command(const std::string& sanitizer, const std::string& log) {
  return {sanitizer, "--tool",        "memcheck", "--report-api-errors", "no", "--show-backtrace",
          "device",  "--print-limit", "1000",     "--log-file",          log};
}

SanitizerReport read_sanitizer_log(std::string_view log) {
  SanitizerReport report;
  SanitizerError open;
  for (const std::string& whole : split(log, "\n")) {
    std::string_view line = whole;
    const bool indented = line.substr(std::min(line.size(), kMargin.size())).starts_with("  ");
    if (!take(line, kMargin) || line == "COMPUTE-SANITIZER") continue;
    if (indented) {
      add_detail(line, open);
      continue;
    }
    add_error(std::exchange(open, {}), report);
    if (take(line, "ERROR SUMMARY:")) {
      report.total =
          std::max<std::size_t>(report.total, std::strtoull(std::string(line).c_str(), nullptr, 10));
    } else {
      open.what = line;
    }
  }
  add_error(open, report);
  return report;
}

}  // namespace cudatrace::replay
