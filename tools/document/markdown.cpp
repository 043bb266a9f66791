#include "document/markdown.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

constexpr std::size_t kLongestSpan = 200;
constexpr std::size_t kLongestLine = 1600;

// Backticks enough that none in `text` can end the code.
std::string fence_for(std::string_view text, std::size_t shortest) {
  std::string fence(shortest, '`');
  while (contains(text, fence)) fence += '`';
  return fence;
}

}  // namespace

std::string Markdown::code(std::string_view text) const {
  const std::string inside = report::clip(report::printable(redactor_.text(text)), kLongestSpan);
  const std::string fence = fence_for(inside, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || inside.empty() ? " " : "", inside);
}

void Markdown::paragraph(std::string_view markdown) {
  if (markdown.empty() || text_.size() + markdown.size() + 2 > kLimit) return;
  text_ += fmt::format("{}{}\n", text_.empty() ? "" : "\n", markdown);
}

std::string Markdown::fenced(std::string_view lines, std::size_t budget) const {
  std::string inside;
  while (!lines.empty()) {
    const std::size_t end = std::min(lines.find('\n'), lines.size());
    const std::string line =
        report::clip(report::printable(redactor_.text(lines.substr(0, end))), kLongestLine);
    if (inside.size() + line.size() >= budget) {
      inside += fmt::format("… {} left out\n", counted(split(lines, "\n").size(), "line"));
      break;
    }
    inside += line + '\n';
    lines.remove_prefix(std::min(end + 1, lines.size()));
  }
  return fmt::format("{0}text\n{1}{0}", fence_for(inside, 3), inside);
}

void Markdown::block(std::string_view lines, std::size_t budget) {
  if (!lines.empty()) paragraph(fenced(lines, budget));
}

void Markdown::folded(std::string_view title, std::string_view lines, std::size_t budget) {
  if (lines.empty()) return;
  paragraph(fmt::format("<details><summary>{}</summary>\n\n{}\n\n</details>", title, fenced(lines, budget)));
}

}  // namespace cudatrace::tools
