#include "replay/wording.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <ctime>

#include <fmt/core.h>

#include "base/text.h"
#include "driver/errors.h"
#include "report/render.h"
#include "stack/stack.h"

namespace cudatrace::replay {
namespace {

constexpr std::size_t kLongestRow = 4500;  // a command with the longest path fits
constexpr std::size_t kLongestName = 200;

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 || std::string_view("/._-+,:@").find(each) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return std::string(word);
  // What would be printed as \xNN has to be read back as that byte.
  const bool escapes = report::printable(word) != word;
  std::string quoted = escapes ? "$'" : "'";
  for (const char each : word) {
    if (escapes && !is_plain(each)) {
      quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(each));
    } else {
      quoted += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
    }
  }
  return quoted + "'";
}

}  // namespace

void print(const Rows& rows) {
  for (const auto& [label, text] : rows) {
    const std::string safe = report::printable(clip(text, kLongestRow));
    fmt::print("{}\n", label.empty() ? safe : fmt::format("  {:<12} {}", label, safe));
  }
  std::fflush(stdout);
}

void add_rows(Rows& rows, std::string_view label, const std::vector<std::string>& texts) {
  constexpr std::size_t kMostRows = 24;
  for (std::size_t i = 0; i < std::min(texts.size(), kMostRows); ++i)
    rows.push_back({std::string(i == 0 ? label : " "), texts[i]});
  if (texts.size() > kMostRows)
    rows.push_back({" ", "and " + format_count(texts.size() - kMostRows) + " more"});
}

std::string describe(const snapshot::Origin& origin) {
  std::string text = fmt::format("{}, process {}", clip(origin.program, kLongestName), origin.pid);
  if (origin.rank) text += fmt::format(", rank {}", *origin.rank);
  const std::time_t seconds = origin.time;
  std::tm time{};
  std::array<char, 64> date{};
  if (gmtime_r(&seconds, &time) != nullptr) std::strftime(date.data(), date.size(), ", %F %T UTC", &time);
  return text + date.data();
}

std::string describe(const Dimensions& index) {
  return fmt::format("({},{},{})", index[0], index[1], index[2]);
}

std::string describe(const snapshot::Omission& omission) {
  if (omission.bytes == 0) return omission.text;
  return fmt::format("{} ({}{})", omission.text, format_bytes(omission.bytes),
                     omission.address != 0 ? fmt::format(" at {:#x}", omission.address) : "");
}

std::string kernel_name(const snapshot::Launch& launch) {
  return clip(stack::short_name(stack::demangle(launch.kernel)), kLongestName);
}

std::string describe(const snapshot::Launch& launch) {
  std::string text = launch.number != 0 ? fmt::format("#{} ", launch.number) : "";
  text += kernel_name(launch);
  if (!launch.node.empty()) text += fmt::format(" ({})", clip(launch.node, kLongestName));
  return launch.place.empty() ? text
                              : fmt::format("{}, queued at {}", text, clip(launch.place, kLongestName));
}

std::string describe_error(int error) {
  const driver::Fault* fault = driver::find_fault(error);
  return fmt::format("{} (error {})", fault != nullptr ? fault->deed : "failed", error);
}

std::string replay_command(const std::string& folder, bool sanitize) {
  return fmt::format("cudatrace replay {}{}", sanitize ? "--sanitize " : "",
                     shell_word(folder.starts_with('-') ? "./" + folder : folder));
}

}  // namespace cudatrace::replay
