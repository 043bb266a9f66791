#include "report/suppressions.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/text.h"
#include "report/files.h"
#include "report/render.h"

namespace cudatrace::report {
namespace {

constexpr std::size_t kLargestFile = 1 << 20;

// Takes what stands before the first colon off `rule`, in lower case.
std::string take_word(std::string_view& rule) {
  const std::size_t colon = std::min(rule.find(':'), rule.size());
  std::string word = lower_case(trim(rule.substr(0, colon)));
  rule = trim(rule.substr(std::min(colon + 1, rule.size())));
  return word;
}

// Against the whole path, `torch` would also hide a program that lies in ~/torch-work.
bool covers_module(const Patterns& pattern, std::string_view path) {
  return pattern.match(contains(pattern.list.front(), "/") ? path : file_name(path));
}

// Takes "file.py:12" for a place, and leaves all else alone.
bool take_place(std::string_view rule, std::string& file, int& line) {
  const std::size_t colon = rule.rfind(':');
  if (colon == std::string_view::npos || rule.find(':') != colon) return false;
  const std::string_view number = trim(rule.substr(colon + 1));
  const std::string_view name = trim(rule.substr(0, colon));
  if (!contains(name, ".") || std::from_chars(number.begin(), number.end(), line).ptr != number.end() ||
      line <= 0)
    return false;
  file = lower_case(name.substr(name.starts_with("./") ? 2 : 0));
  return true;
}

// Whole parts of the path, so that train.py is not pretrain.py.
bool covers_place(const std::string& file, int line, const std::vector<Frame>& frames) {
  return std::ranges::any_of(frames, [&](const Frame& frame) {
    return frame.line == line &&
           ("/" + lower_case(frame.file)).ends_with(file.starts_with('/') ? file : "/" + file);
  });
}

}  // namespace

Suppressions::Suppressions(const Options& options) {
  for (const std::string& rule : split(options.suppress, ",\n")) add(rule, "CUDATRACE_SUPPRESS");
  if (!options.suppress_file.empty()) add_file(from_start_directory(options.suppress_file));
}

void Suppressions::add(std::string_view rule, std::string_view origin) {
  Rule parsed;
  std::string_view rest = take_place(rule, parsed.file, parsed.line) ? "" : rule;
  std::string word = take_word(rest);
  if (word != "kernel" && word != "module") {
    std::replace(word.begin(), word.end(), '_', '-');
    parsed.id = word;
    if (take_place(rest, parsed.file, parsed.line)) rest = {};
    word = take_word(rest);
  }
  bool is_whole = true;
  if (!rest.empty() && word == "kernel") {
    parsed.kernel.list.emplace_back(rest);
  } else if (!rest.empty() && word == "module") {
    parsed.module.list.emplace_back(rest);
  } else {
    is_whole = word.empty() && rest.empty() && !(parsed.id.empty() && parsed.file.empty());
  }
  if (is_whole && (parsed.id.empty() || finding_id(parsed.id) != FindingId::unknown)) {
    rules_.push_back(std::move(parsed));
  } else if (is_whole) {
    problems_.push_back(fmt::format(
        "ignoring '{}' in {}: no finding has that id, and a kernel's name needs kernel: before it",
        clip(rule, 80), origin));
  } else {
    problems_.push_back(
        fmt::format("ignoring '{}' in {}: a rule is ID, kernel:PATTERN, module:PATTERN or FILE:LINE, "
                    "and ID: may stand before the last three",
                    clip(rule, 80), origin));
  }
}

void Suppressions::add_file(const std::string& path) {
  const InputFile file(path);
  const std::string content = file.start(kLargestFile + 1);
  if (file.error() != 0 || content.size() > kLargestFile || content.find('\0') != std::string::npos) {
    problems_.push_back(
        fmt::format("ignoring the suppressions in {}: {}", path,
                    file.error() == 0 ? "it must be UTF-8 text of at most 1 MiB" : error_text(file.error())));
    return;
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const auto text =
      std::string_view(content).substr(content.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  for (const std::string_view line : split(text, "\r\n")) {
    // A comment's # follows a space: demangled lambdas hold one too, as in {lambda()#1}.
    if (!line.starts_with('#')) add(trim(line.substr(0, std::min(line.find(" #"), line.find("\t#")))), path);
  }
}

bool Suppressions::cover(const Finding& finding) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return (rule.id.empty() || rule.id == traits_of(finding.id).name) &&
           (rule.kernel.empty() || rule.kernel.match(finding.kernel)) &&
           (rule.module.empty() || covers_module(rule.module, finding.module)) &&
           (rule.file.empty() || covers_place(rule.file, rule.line, stack::resolve({finding.stack}).front()));
  });
}

}  // namespace cudatrace::report
