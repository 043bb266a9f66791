#include "image/ptx.h"

#include <algorithm>
#include <charconv>

namespace cudatrace::image {
namespace {

// The directives follow a compiler's short banner, or at worst a licence.
constexpr std::size_t kUsualOpening = 1024;
constexpr std::size_t kLongestOpening = 256 << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Splits PTX into words, strings and single marks, and drops comments. The text ends at a zero byte.
class Tokens {
 public:
  explicit Tokens(Bytes text) : rest_(string_at(text, 0)) {
    if (rest_.starts_with(kByteOrderMark)) take(kByteOrderMark.size());
  }

  // Empty at the end.
  std::string_view next() {
    while (true) {
      take(rest_.find_first_not_of(" \t\r\n"));
      if (rest_.starts_with("//")) {
        take_through("\n", 2);
      } else if (rest_.starts_with("/*")) {
        take_through("*/", 2);
      } else if (rest_.starts_with('"')) {
        return take_through("\"", 1);
      } else {
        return take(std::max<std::size_t>(rest_.find_first_of(" \t\r\n,;(){}/\""), 1));
      }
    }
  }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_through(std::string_view closing, std::size_t from) {
    const std::size_t at = rest_.find(closing, from);
    return take(at == std::string_view::npos ? at : at + closing.size());
  }

  std::string_view rest_;
};

std::optional<PtxVersion> parse_version(std::string_view text) {
  PtxVersion version;
  const char* end = text.data() + text.size();
  const char* dot = std::from_chars(text.data(), end, version.major).ptr;
  if (version.major <= 0 || dot == end || *dot != '.') return std::nullopt;
  const auto minor = std::from_chars(dot + 1, end, version.minor);
  if (minor.ec != std::errc() || minor.ptr != end) return std::nullopt;
  return version;
}

std::optional<Code> read_directives(Tokens& tokens) {
  if (tokens.next() != ".version") return std::nullopt;
  Code code{.kind = Kind::ptx};
  const auto version = parse_version(tokens.next());
  const auto target = tokens.next() == ".target" ? parse_target(tokens.next()) : std::nullopt;
  code.ptx = version.value_or(PtxVersion{});
  code.target = target.value_or(Target{});
  if (!target) code.damage = "no .target directive with an architecture follows .version";
  if (!version) code.damage = "its .version directive has no version number";
  return code;
}

}  // namespace

std::optional<Code> read_ptx(const Source& source) {
  std::optional<Code> code;
  for (const std::size_t length : {kUsualOpening, kLongestOpening}) {
    const std::string opening = source.read(0, length);
    Tokens tokens(opening);
    code = read_directives(tokens);
    if (!tokens.at_end() || string_at(opening, 0).size() < length) break;
  }
  if (code) code->size = code->stored_size = source.size();
  return code;
}

std::string ptx_damage(Bytes text) {
  Tokens tokens(text);
  std::int64_t depth = 0;
  for (auto token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token == "{" || token == "(") ++depth;
    if (token == "}" || token == ")") --depth;
  }
  return depth > 0 ? "its text ends inside a function; it may have been cut short" : "";
}

std::vector<std::string> ptx_kernels(Bytes text) {
  std::vector<std::string> names;
  Tokens tokens(text);
  for (auto token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token == ".entry" && !tokens.at_end()) names.emplace_back(tokens.next());
  }
  return names;
}

std::vector<std::string> ptx_variables(Bytes text) {
  std::vector<std::string> names;
  Tokens tokens(text);
  for (auto token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token != ".global" && token != ".const") continue;
    // The alignment, the type and attributes come before the name.
    do {
      token = tokens.next();
    } while (token.find_first_of(".()0123456789") == 0);
    if (!token.empty()) names.emplace_back(token.substr(0, token.find_first_of("[=")));
  }
  return names;
}

}  // namespace cudatrace::image
