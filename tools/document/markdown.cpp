#include "document/markdown.h"

#include <algorithm>
#include <deque>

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
  const std::string inside = clip(report::printable(text), kLongestSpan);
  const std::string fence = fence_for(inside, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || inside.empty() ? " " : "", inside);
}

void Markdown::paragraph(std::string_view markdown) {
  if (markdown.empty() || text_.size() + markdown.size() + 2 > kLimit) return;
  text_ += fmt::format("{}{}\n", text_.empty() ? "" : "\n", markdown);
}

std::string Markdown::fenced(std::string_view text, std::size_t budget) const {
  std::deque<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  // The middle is what gives way: a finding ends with its fix, and a stack with the user's frames.
  std::string head;
  std::string tail;
  while (!lines.empty()) {
    const bool from_front = head.size() <= 2 * tail.size();
    const std::string_view whole = from_front ? lines.front() : lines.back();
    const std::string line = clip(report::printable(whole), kLongestLine) + '\n';
    if (head.size() + tail.size() + line.size() > budget) break;
    if (from_front) {
      head += line;
      lines.pop_front();
    } else {
      tail.insert(0, line);
      lines.pop_back();
    }
  }
  if (!lines.empty()) head += fmt::format("… {} left out\n", counted(lines.size(), "line"));
  return fmt::format("{0}text\n{1}{0}", fence_for(head + tail, 3), head + tail);
}

void Markdown::block(std::string_view lines, std::size_t budget) {
  if (!lines.empty()) paragraph(fenced(lines, budget));
}

void Markdown::folded(std::string_view title, std::string_view lines, std::size_t budget) {
  if (lines.empty()) return;
  paragraph(fmt::format("<details><summary>{}</summary>\n\n{}\n\n</details>", title, fenced(lines, budget)));
}

}  // namespace cudatrace::tools
