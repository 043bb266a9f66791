// C++ names as people want to read them.
#include "stack/names.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

#include <cxxabi.h>

#include "base/text.h"
#include "stack/stack.h"

namespace cudatrace::stack {
namespace {

constexpr std::size_t kLongestArguments = 40;
constexpr std::string_view kOpeners = "<({[";
constexpr std::string_view kClosers = ">)}]";

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// The length of the "operator<<" or "operator new" at `at`, whose symbols are no brackets; else 0.
std::size_t operator_length(std::string_view name, std::size_t at) {
  constexpr std::string_view kWord = "operator";
  if (!name.substr(at).starts_with(kWord) || (at > 0 && is_word_character(name[at - 1]))) return 0;
  const std::string_view rest = name.substr(at + kWord.size());
  if (rest.empty() || is_word_character(rest[0])) return 0;
  if (rest.starts_with("()") || rest.starts_with("[]")) return kWord.size() + 2;
  if (rest[0] == ' ') return kWord.size() + std::min(rest.find('('), rest.size());
  return kWord.size() + std::min(rest.find_first_not_of("<>=!+-*/%^&|~, "), rest.size());
}

// Splits at each `separator` that is outside all brackets.
std::vector<std::string_view> split_outside_brackets(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t length = operator_length(text, at)) {
      at += length;
    } else if (depth == 0 && text.substr(at).starts_with(separator)) {
      pieces.push_back(text.substr(start, at - start));
      start = at += separator.size();
    } else {
      if (kOpeners.find(text[at]) != std::string_view::npos) ++depth;
      if (kClosers.find(text[at]) != std::string_view::npos && depth > 0) --depth;
      ++at;
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

// "f<int>(long) const" gives "f<int>".
std::string_view without_parameters(std::string_view scope) {
  if (scope.starts_with('(') || scope.starts_with('{')) return scope;
  return split_outside_brackets(scope, "(").front();
}

std::string shorten(std::string_view name, bool nested);

std::string shorten_arguments(std::string_view arguments) {
  std::string kept;
  for (const std::string_view argument : split_outside_brackets(arguments, ",")) {
    const std::string next = (kept.empty() ? "" : kept + ", ") + shorten(trim(argument), true);
    if (next.size() > kLongestArguments) return kept.empty() ? "…" : kept + ", …";
    kept = next;
  }
  return kept;
}

// The last scope of a name. The arguments of a nested template are left out.
std::string shorten(std::string_view name, bool nested) {
  const std::string_view last = without_parameters(split_outside_brackets(name, "::").back());
  if (last.starts_with("{lambda")) return "lambda";
  const std::string_view head = split_outside_brackets(last, "<").front();
  const std::size_t close = last.rfind('>');
  if (head.size() == last.size() || close == std::string_view::npos || close < head.size()) {
    return std::string(last);
  }
  const std::string_view arguments = last.substr(head.size() + 1, close - head.size() - 1);
  return std::string(head) + "<" + (nested ? "…" : shorten_arguments(arguments)) + ">";
}

}  // namespace

std::string demangle(const std::string& name) {
  // Without this test a kernel called "f" would come out as "float".
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : name;
}

std::string_view without_return_type(std::string_view demangled) {
  const std::vector<std::string_view> words = split_outside_brackets(demangled, " ");
  const auto name = std::ranges::find_if(words, [](std::string_view word) {
    return word.ends_with(')') && !word.starts_with("decltype") && !word.starts_with("(*") &&
           (!word.starts_with('(') || word.starts_with("(anonymous namespace)"));
  });
  return name == words.end() ? demangled : demangled.substr(name->data() - demangled.data());
}

std::string short_name(std::string_view demangled) { return shorten(without_return_type(demangled), false); }

}  // namespace cudatrace::stack
