#include "report/source_text.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cudatrace::report {
namespace {

constexpr auto kCEndings =
    std::to_array<std::string_view>({".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".cuh", ".h", ".hh", ".hpp",
                                     ".hxx", ".inl", ".inc", ".ipp"});

bool is_digit(char each) { return each >= '0' && each <= '9'; }

// Not isalnum, which follows the traced program's locale.
bool in_word(char each) {
  return is_digit(each) || each == '_' || ((each | 0x20) >= 'a' && (each | 0x20) <= 'z');
}

bool starts_with_quote(std::string_view text) { return text.starts_with('"') || text.starts_with('\''); }

}  // namespace

std::optional<Language> language_of(const Frame& frame) {
  const std::string file = lower_case(frame.file);
  if (frame.python) return Language::python;
  if (std::ranges::any_of(kCEndings, [&](auto ending) { return file.ends_with(ending); })) return Language::c;
  return std::nullopt;
}

std::optional<SourceScanner::Piece> SourceScanner::next() {
  if (rest_.empty()) return std::nullopt;
  return scopes_.empty() || scopes_.back().inside == Part::code ? next_in_code() : next_in_text();
}

std::string SourceScanner::still_open() const {
  std::string openers;
  for (const Scope& scope : scopes_) openers += scope.opener;
  return openers;
}

SourceScanner::Piece SourceScanner::take(Part part, std::size_t length) {
  const Piece piece{part, rest_.substr(0, length)};
  rest_.remove_prefix(piece.text.size());
  return piece;
}

std::size_t SourceScanner::word_length(std::string_view text) const {
  const bool has_separators = language_ == Language::c && is_digit(text.front());  // 1'000
  std::size_t length = 0;
  while (length < text.size() && (in_word(text[length]) || (has_separators && text[length] == '\'')))
    ++length;
  return length;
}

std::optional<SourceScanner::Scope> SourceScanner::python_scope(std::string_view text,
                                                                std::size_t prefix) const {
  if (text.starts_with('#')) return Scope{Part::comment, text.substr(0, 1), "", true};
  const std::string_view quoted = text.substr(prefix);
  if (!starts_with_quote(quoted) || prefix > 2 || text.find_first_not_of("rbuftRBUFT") != prefix)
    return std::nullopt;
  const std::size_t quotes = quoted.starts_with(std::string(3, quoted.front())) ? 3 : 1;
  return Scope{.inside = Part::literal,
               .opener = text.substr(0, prefix + quotes),
               .closer = std::string(quotes, quoted.front()),
               .ends_with_line = quotes == 1,
               .has_escapes = true,
               .has_fields = text.substr(0, prefix).find_first_of("ftFT") != std::string_view::npos};
}

std::optional<SourceScanner::Scope> SourceScanner::c_scope(std::string_view text, std::size_t prefix) const {
  constexpr std::size_t kLongestRawOpener = 18;
  if (text.starts_with("//")) return Scope{Part::comment, text.substr(0, 2), "", true, true};
  if (text.starts_with("/*")) return Scope{Part::comment, text.substr(0, 2), "*/"};
  const std::string_view quoted = text.substr(prefix);
  if (!starts_with_quote(quoted) || text.find_first_not_of("u8ULR") != prefix) return std::nullopt;
  const std::size_t bracket = quoted.substr(0, kLongestRawOpener).find('(');
  if (text.substr(0, prefix).ends_with('R') && bracket != std::string_view::npos) {
    return Scope{Part::literal, text.substr(0, prefix + bracket + 1),
                 ')' + std::string(quoted.substr(1, bracket - 1)) + '"'};
  }
  return Scope{Part::literal, text.substr(0, prefix + 1), std::string(1, quoted.front()), true, true};
}

// A word, one other character, or an opener.
SourceScanner::Piece SourceScanner::next_in_code() {
  const std::size_t word = word_length(rest_);
  if (auto scope = language_ == Language::python ? python_scope(rest_, word) : c_scope(rest_, word)) {
    scopes_.push_back(std::move(*scope));
    return take(Part::opener, scopes_.back().opener.size());
  }
  if (word > 0 || scopes_.empty()) return take(Part::code, std::max<std::size_t>(word, 1));
  Scope& field = scopes_.back();
  const char each = rest_.front();
  if (field.brackets == 0 && each == '}') {
    scopes_.pop_back();
    return take(Part::closer, 1);
  }
  if (field.brackets == 0 && each == ':') {
    field = {.inside = Part::literal, .opener = "{:", .closer = "}", .has_fields = true};
    return take(Part::opener, 1);
  }
  if (each == '(' || each == '[' || each == '{') ++field.brackets;
  if (each == ')' || each == ']' || each == '}') --field.brackets;
  return take(Part::code, 1);
}

// All of a literal or a comment up to its end or its next field, or else what stands there.
SourceScanner::Piece SourceScanner::next_in_text() {
  const Scope& scope = scopes_.back();
  const auto closes = [&](std::string_view text) {
    return !scope.closer.empty() && text.starts_with(scope.closer);
  };
  std::size_t length = 0;
  while (length < rest_.size()) {
    const std::string_view here = rest_.substr(length);
    if (scope.has_escapes && here.starts_with('\\') && !here.starts_with("\\{")) {
      length += here.starts_with("\\\r\n") ? 3 : 2;
    } else if (scope.has_fields && here.starts_with("{{")) {
      length += 2;
    } else if (closes(here) || (scope.has_fields && here[0] == '{') ||
               (scope.ends_with_line && here[0] == '\n')) {
      break;
    } else {
      ++length;
    }
  }
  if (length > 0) return take(scope.inside, length);
  if (rest_.front() == '{') {
    scopes_.push_back({Part::code, "{"});
    return take(Part::opener, 1);
  }
  const Piece closer = take(Part::closer, closes(rest_) ? scope.closer.size() : 1);
  scopes_.pop_back();
  return closer;
}

std::string line_in(std::string_view source, const Frame& frame) {
  std::size_t start = 0;
  for (int line = 1; line < frame.line; ++line) {
    start = source.find('\n', start);
    if (start++ == std::string_view::npos) return {};
  }
  std::string line(trim(source.substr(start, source.find('\n', start) - start)));
  const std::optional<Language> language = language_of(frame);
  if (!language || line.empty()) return line;
  SourceScanner above(source.substr(0, start), *language);
  while (above.next()) {
  }
  const std::string openers = above.still_open();
  return openers.empty() ? line : openers + "…" + line;
}

}  // namespace cudatrace::report
