// Tells code from string literals and comments, in Python and in C, C++ and CUDA.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stack/stack.h"

namespace cudatrace::report {

enum class Language { python, c };

std::optional<Language> language_of(const Frame& frame);

class SourceScanner {
 public:
  enum class Part { code, opener, closer, literal, comment };
  struct Piece {
    Part part;
    std::string_view text;
  };

  SourceScanner(std::string_view source, Language language) : rest_(source), language_(language) {}

  // The pieces, joined, are the source. What stands in the braces of an f-string is code.
  std::optional<Piece> next();
  // The openers, such as """ or /*, that the pieces so far have not closed.
  std::string still_open() const;

 private:
  struct Scope {
    Part inside;
    std::string_view opener;
    std::string closer;
    bool ends_with_line = false;
    bool has_escapes = false;
    bool has_fields = false;
    int brackets = 0;  // open in the code of a field
  };

  Piece next_in_code();
  Piece next_in_text();
  std::size_t word_length(std::string_view text) const;
  std::optional<Scope> python_scope(std::string_view text, std::size_t prefix) const;
  std::optional<Scope> c_scope(std::string_view text, std::size_t prefix) const;
  Piece take(Part part, std::size_t length);

  std::string_view rest_;
  Language language_;
  std::vector<Scope> scopes_;
};

// The text of a frame's line in its file. If it begins inside a literal or a comment, their opener and an
// ellipsis stand before it, so that the line alone tells what is code.
std::string line_in(std::string_view source, const Frame& frame);

}  // namespace cudatrace::report
