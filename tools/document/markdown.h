// A Markdown document that fits a GitHub issue. Text from a log only ever stands in code.
#pragma once

#include <string>
#include <string_view>

namespace cudatrace::tools {

class Markdown {
 public:
  // GitHub takes 65,536 characters. This many bytes leave the user room for a few words.
  static constexpr std::size_t kLimit = 62'000;

  // Text from a log, made fit to stand in a heading or a paragraph.
  std::string code(std::string_view text) const;

  // Our own words. What would not fit the document is left out.
  void paragraph(std::string_view markdown);
  // Lines from a log. Those beyond `budget` bytes are left out, and counted.
  void block(std::string_view lines, std::size_t budget);
  // A block that the reader opens by clicking on `title`, which must be our own words.
  void folded(std::string_view title, std::string_view lines, std::size_t budget);

  const std::string& text() const { return text_; }

 private:
  std::string fenced(std::string_view text, std::size_t budget) const;

  std::string text_;
};

}  // namespace cudatrace::tools
