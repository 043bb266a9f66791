#include "evidence/rerun.h"

#include <algorithm>

#include <fmt/core.h>
#include <unistd.h>

#include "base/shell.h"
#include "base/text.h"
#include "evidence/driver_readings.h"
#include "report/process.h"
#include "report/render.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kLongestCommand = 200;
constexpr std::size_t kShortestKey = 20;
constexpr std::size_t kLongestNumber = 5;

// A finding sets its commands in backticks, and escapes what a terminal cannot show.
bool survives_printing(const std::string& word) {
  return !contains(word, "`") && report::printable(word) == word;
}

bool may_be_secret(const std::string& word) {
  const auto is_like_a_key = [](const std::string& piece) {
    return piece.size() >= kShortestKey || report::names_a_secret(piece);
  };
  return contains(word, "@") || contains(word, "://") ||
         report::names_a_secret(word.substr(0, word.find('='))) ||
         std::ranges::any_of(split(word, " =:,;/._-\"'"), is_like_a_key);
}

// The value that `word` gives to an option, as in `-p x`, `-px` and `--pw=x`. Empty if it gives none.
std::string value_in(const std::string& word, const std::string& before) {
  if (contains(word, "=")) return word.substr(word.find('=') + 1);
  if (word.starts_with("--")) return "";
  if (word.starts_with('-')) return word.substr(std::min<std::size_t>(word.size(), 2));
  return before.starts_with('-') && before != "-m" && !contains(before, "=") ? word : "";
}

// An option's name need not tell that it takes a secret.
bool is_harmless_value(const std::string& value) {
  return (value.size() <= kLongestNumber && value.find_first_not_of("0123456789.e-") == std::string::npos) ||
         access(value.c_str(), F_OK) == 0;
}

bool is_started_by_a_program(const std::string& word) {
  return word == "--multiprocessing-fork" || word.starts_with("ipykernel") ||
         word.starts_with("from multiprocessing") || word.ends_with("kernel_launcher");
}

// Servers write a title over their command line.
bool is_title(const report::ProcessRecord& process) {
  const std::string& first = process.command.front();
  return first.find_first_of(" :") != std::string::npos && file_name(first) != file_name(process.executable);
}

}  // namespace

std::string command_to_repeat(const report::ProcessRecord& process) {
  if (process.rank || process.command.empty() || is_title(process)) return "";
  std::vector<std::string> words;
  std::string before;
  for (const std::string& word : process.command) {
    if (!survives_printing(word) || may_be_secret(word) || is_started_by_a_program(word)) return "";
    if (!is_harmless_value(value_in(word, before))) return "";
    before = word;
    words.push_back(shell_quoted(word));
  }
  std::string command = join(words, " ");
  return command.size() <= kLongestCommand ? command : "";
}

std::string flags_to_repeat(const GuardOptions& guard) {
  std::string flags;
  const auto add = [&](std::string_view name, const std::string& value) {
    flags += fmt::format(" --guard-{} {}", name, survives_printing(value) ? shell_quoted(value) : "PLACES");
  };
  const auto [least, most] = guard.sizes;
  if (guard.at_start) add("side", "start");
  if (guard.sizes != SizeRange{})
    add("sizes", fmt::format("{}-{}", least, most == UINT64_MAX ? "" : std::to_string(most)));
  if (!guard.places.empty()) add("places", join(guard.places.list, ","));
  if (!guard.skip.empty()) add("skip", join(guard.skip.list, ","));
  if (guard.rate != 1) add("rate", fmt::format("{}", guard.rate));
  if (guard.max_padding) add("max-padding", std::to_string(*guard.max_padding));
  return flags;
}

explain::Rerun describe_rerun(const report::ProcessRecord& process, const std::string& snapshot) {
  return {.command = command_to_repeat(process),
          .snapshot = snapshot.empty()              ? ""
                      : survives_printing(snapshot) ? shell_quoted(snapshot)
                                                    : "FOLDER",
          .can_snapshot = abilities().memory,
          .guarded = options().guard.on,
          .guard_flags = flags_to_repeat(options().guard)};
}

}  // namespace cudatrace::evidence
