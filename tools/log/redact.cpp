#include "log/redact.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <regex>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "report/process.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

constexpr const char* kSecret = "<secret>";
// std::regex recurses for each character of a match.
constexpr std::size_t kLongestLine = 4000;
constexpr std::size_t kLongestCommand = 1500;

// These identify nobody, and masking them would garble paths such as site-packages/nvidia.
constexpr auto kCommonNames =
    std::to_array<std::string_view>({"root", "user", "localhost", "nvidia", "cuda", "gpu", "python", "torch",
                                     "main", "app", "host", "train"});

bool in_word(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; }

// The mask for the value of a variable or flag, or null.
const char* mask_for(std::string_view name) {
  if (report::names_a_secret(name) || name == "sig") return kSecret;
  if (name == "-H") return "<host>";  // mpirun's
  const std::string lower = lower_case(name);
  for (const char* ending :
       {"addr", "address", "endpoint", "host", "hosts", "hostname", "nodelist", "comm_id", "master"}) {
    if (lower.ends_with(ending)) return "<host>";
  }
  return nullptr;
}

using Found = std::function<void(const std::string& value, const char* mask)>;

// `pattern` matches a name as group 1 and, looking ahead, its value as group 2: so a value that is kept is
// searched in turn, as in --env=TOKEN=x.
std::string mask_values(const std::string& text, const std::regex& pattern, const Found& found) {
  std::string result;
  auto copied = text.begin();
  for (std::sregex_iterator match(text.begin(), text.end(), pattern); match != std::sregex_iterator();
       ++match) {
    const char* mask = mask_for(match->str(1));
    const auto& value = (*match)[2];
    if (mask == nullptr || value.first < copied) continue;
    found(value.str(), mask);
    result.append(copied, value.first).append(mask);
    copied = value.second;
  }
  return result.append(copied, text.end());
}

// A password may hold slashes and at signs.
std::string mask_logins(const std::string& text) {
  static const std::regex kLogin(R"(://([^/\s:]+:\S*|[^/\s]+)@)");
  return std::regex_replace(text, kLogin, "://<secret>@");
}

// Inside one word, which may be a whole script or a piece of JSON.
std::string mask_inside(std::string_view word, const Found& found) {
  static const std::regex kAssigned(
      R"(([\w.-]+)["']?\s*[=:]\s*(?=("[^"]*"|'[^']*'|(?:Bearer |Basic |token )?[^\s"'&;]+)))");
  static const std::regex kFlagged(R"((?:^|\s)(--?[\w.-]+)(?=\s+("[^"]*"|'[^']*'|[^\s-]\S*)))");
  static const std::regex kUrlHost(R"((://(?:<secret>@)?)(?!localhost\b)[\w.-]+)");
  static const std::regex kAddress(R"((^|[\s=,@])(?!127\.|0\.)\d{1,3}(\.\d{1,3}){3}\b)");
  std::string text = mask_logins(report::clip(word, kLongestCommand));
  text = std::regex_replace(std::regex_replace(text, kUrlHost, "$1<host>"), kAddress, "$1<host>");
  return mask_values(mask_values(text, kAssigned, found), kFlagged, found);
}

std::vector<std::string> mask_command(std::vector<std::string> words, const Found& found) {
  const char* pending = nullptr;  // the mask that the flag before this word calls for
  bool after_user = false;
  for (std::string& word : words) {
    // As in curl -u name:password; python -u is followed by a script.
    if (std::exchange(after_user, word == "-u" || word == "--user") && contains(word, ":")) pending = kSecret;
    const std::string name = word.substr(0, word.find('='));
    const bool is_name = name.find_first_of(" \t\n\"'/") == std::string::npos;
    const char* mask = is_name ? mask_for(name) : nullptr;
    if (pending != nullptr && !word.starts_with("--")) {
      found(word, pending);
      word = std::exchange(pending, nullptr);
      continue;
    }
    pending = name == word && word.starts_with('-') ? mask : nullptr;
    if (mask != nullptr && name != word) {
      found(word.substr(name.size() + 1), mask);
      word.replace(name.size() + 1, std::string::npos, mask);
    } else {
      word = mask_inside(word, found);
    }
  }
  return words;
}

std::string mask_shapes(std::string line) {
  static const std::regex kToken(
      R"(\b(hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|)"
      R"(nvapi-[\w-]{20,}|xox[abpr]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{10,}\.[\w.-]{10,}))");
  static const std::regex kHome(R"((/home|/Users)/[\w.@-]+)");
  // In source text only a quoted value is a secret: attention(key=k) is code.
  static const std::regex kQuoted(R"(\b([\w.-]+)["']?\s*[=:]\s*["'](?=([^"'\s][^"']*)))");
  line = std::regex_replace(line, kToken, kSecret);
  line = mask_logins(line);
  line = std::regex_replace(line, kHome, "$1/<user>");
  return mask_values(line, kQuoted, [](const std::string&, const char*) {});
}

std::string shell_quoted(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n\"'\\$`&;|()*?[]{}!#") == std::string::npos) return word;
  std::string quoted = "'";
  for (const char each : word) quoted += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
  return quoted + "'";
}

}  // namespace

void Redactor::add(const std::string& word, const std::string& mask) {
  if (word.size() < 2 || std::find(kCommonNames.begin(), kCommonNames.end(), word) != kCommonNames.end())
    return;
  masks_.emplace(word, mask);
  lengths_.insert(word.size());
}

void Redactor::learn_identity(const std::string& host, const std::string& user, const std::string& home) {
  if (!host.empty() && !masks_.contains(host)) {
    const std::string mask = fmt::format("<host{}>", ++hosts_);
    add(host, mask);
    if (std::isalpha(static_cast<unsigned char>(host.front())) != 0)
      add(host.substr(0, host.find('.')), mask);
  }
  add(user, "<user>");
  add(home.substr(0, home.find_last_not_of('/') + 1), "~");
}

void Redactor::learn_command(const std::vector<std::string>& words) {
  if (commands_.contains(words)) return;
  command(words);
  mask_command(words, [&](const std::string& value, const char* mask) {
    // A short value, such as the 1 of --use-auth-token 1, would be masked all over the report.
    constexpr std::size_t kShortestLearnt = 8;
    if (value.size() >= kShortestLearnt) add(value, mask);
  });
}

void Redactor::learn(const Job& job) {
  if (!enabled_) return;
  for (const Process* process : job.in_order()) {
    learn_identity(process->facts.host, process->facts.user, process->facts.home);
  }
  for (const report::RunRecord& run : job.runs) learn_identity(run.host, run.user, run.home);
  for (const Process& process : job.processes) learn_command(process.facts.command);
  for (const report::RunRecord& run : job.runs) learn_command(run.command);
}

std::string Redactor::mask_words(std::string_view text) const {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    auto mask = masks_.end();
    if (at == 0 || !in_word(text[at - 1])) {
      for (auto length = lengths_.begin(); length != lengths_.end() && mask == masks_.end(); ++length) {
        const std::size_t end = at + *length;
        if (end == text.size() || (end < text.size() && !in_word(text[end])))
          mask = masks_.find(text.substr(at, *length));
      }
    }
    result += mask == masks_.end() ? text.substr(at, 1) : mask->second;
    at += mask == masks_.end() ? 1 : mask->first.size();
  }
  return result;
}

std::string Redactor::text(std::string_view text) const {
  if (!enabled_) return std::string(text);
  std::string result;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    result += mask_shapes(report::clip(mask_words(text.substr(0, end)), kLongestLine));
    result += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

std::string Redactor::command(const std::vector<std::string>& words) const {
  const auto [known, is_new] = commands_.emplace(words, "");
  if (is_new) {
    std::vector<std::string> shown =
        enabled_ ? mask_command(words, [](const std::string&, const char*) {}) : words;
    std::transform(shown.begin(), shown.end(), shown.begin(), shell_quoted);
    known->second = report::clip(join(shown, " "), kLongestCommand);
  }
  return known->second;
}

std::string Redactor::value(std::string_view name, std::string_view value) const {
  if (!enabled_) return std::string(value);
  if (const char* mask = mask_for(name)) return mask;
  return contains(value, "=") ? mask_inside(value, [](const std::string&, const char*) {})
                              : std::string(value);
}

std::string Redactor::message(std::string_view text) const {
  static const std::regex kQuoted(R"(\B(["'])[^"']*(["']|$)|\w+://\S+)");
  if (!enabled_) return std::string(text);
  return this->text(std::regex_replace(report::clip(text, kLongestLine), kQuoted, "$1<secret>$1"));
}

report::LoggedStack Redactor::stack(const report::LoggedStack& stack) const {
  std::vector<report::LoggedFrame> frames(stack.frames().begin(), stack.frames().end());
  for (report::LoggedFrame& frame : frames) {
    frame.file = text(frame.file);
    frame.module = text(frame.module);
    frame.source = message(frame.source);
  }
  return report::LoggedStack(std::move(frames));
}

}  // namespace cudatrace::tools
