#include "mask/source_line.h"

#include <optional>

#include "base/text.h"
#include "mask/words.h"
#include "report/source_text.h"

namespace cudatrace::tools::mask {
namespace {

using report::Language;
using report::SourceScanner;
using Part = SourceScanner::Part;
using Piece = SourceScanner::Piece;

constexpr std::string_view kEllipsis = "…";

bool is_python_operand(std::string_view word) {
  return is_word(word, "_") && (word.front() & 0x80) == 0 &&
         !is_listed(
             word,
             "and as assert async await case class def del elif else except for from global if import in "
             "is lambda match nonlocal not or raise return type while with yield");
}

// The logs of some releases do not say that a line begins inside a literal or a comment, and a file may have
// changed since the program started. What such a line takes for code breaks the grammar.
bool may_follow(const Piece& piece, std::string_view before, bool touches, Language language) {
  const bool opens_literal = piece.part == Part::opener && piece.text.find_first_of("'\"") != piece.text.npos;
  if (piece.part == Part::code && is_one_of(piece.text.front(), "`$")) return false;
  if (language == Language::c)
    return !(touches && ((before == "*" && piece.text == "/") || (opens_literal && is_word(before, "_"))));
  if (touches && before == ":" && piece.text == "/") return false;
  return !is_python_operand(before) ||
         !(opens_literal || (piece.part == Part::code && is_python_operand(piece.text)));
}

// Whether a literal that the line leaves open really begins there. Its quote might instead end an earlier
// one.
bool may_stay_open(std::string_view opener, std::string_view text) {
  if (text.ends_with(kEllipsis) || text.ends_with('\\') || opener.ends_with('(')) return true;
  const bool is_triple = opener.ends_with(R"(""")") || opener.ends_with("'''");
  return is_triple && (trim(text).empty() || !is_one_of(trim(text).front(), ",.;)]}%+"));
}

bool may_be_key(std::string_view word, std::string_view name_before) {
  constexpr std::size_t kLongestNumber = 20;
  constexpr std::size_t kShortestPin = 4;
  if (!is_digit(word.front())) return is_token(word);
  return word.size() > kLongestNumber || (word.size() >= kShortestPin && names_a_credential(name_before));
}

// As in {loss:.3f}.
bool is_format(std::string_view opener, std::string_view text) { return opener == ":" && text.size() <= 5; }

}  // namespace

bool is_harmless_literal(std::string_view text, const Names& names) {
  if (text.starts_with("cuda:") && text.size() <= 7) return count_digits(text) == text.size() - 5;
  return trim(text).empty() || text == kMasked || text == kEllipsis || is_listed(text, "cpu cuda gpu") ||
         names.is_kernel(text);
}

std::string source_line(const report::LoggedFrame& frame, const Names& names) {
  if (frame.source.empty()) return {};
  const std::optional<Language> language = report::language_of(frame);
  if (!language) return kMasked;
  SourceScanner scanner(frame.source, *language);
  std::string shown;
  std::string_view opener;  // the last of each
  std::string_view name;
  Piece before{Part::code, " "};  // not counting spaces
  bool touches = false;
  while (const std::optional<Piece> piece = scanner.next()) {
    const std::string_view text = piece->text;
    if (!may_follow(*piece, before.part == Part::code ? before.text : "", touches, *language)) return kMasked;
    if (piece->part == Part::opener) opener = text;
    if (piece->part == Part::comment) {
      shown += ' ' + kMasked;
    } else if (piece->part == Part::literal) {
      shown += is_harmless_literal(text, names) || is_format(opener, text) ? text : kMasked;
    } else {
      shown += piece->part == Part::code && !names.is_kernel(text) && may_be_key(text, name) ? kMasked : text;
    }
    if (piece->part == Part::literal || (piece->part == Part::code && is_word(text, "_"))) name = text;
    touches = piece->part != Part::code || !trim(text).empty();
    if (touches) before = *piece;
  }
  const bool ends_in_literal =
      before.part == Part::literal && (opener.ends_with('"') || opener.ends_with('\''));
  const bool is_own_opener = scanner.still_open() == opener && !frame.source.starts_with(opener);
  return ends_in_literal && is_own_opener && !may_stay_open(opener, before.text) ? kMasked : shown;
}

}  // namespace cudatrace::tools::mask
