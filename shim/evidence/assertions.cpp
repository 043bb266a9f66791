#include "evidence/assertions.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kFirstFew = 8;
constexpr std::size_t kMostKept = 16;
constexpr std::string_view kBlock = ": block: [";
constexpr std::string_view kText = "] Assertion `";
constexpr std::string_view kEnd = "` failed.\n";

// These take something off the front of `text`, and return whether it was there.
bool take(std::string_view& text, std::string_view expected) {
  if (!text.starts_with(expected)) return false;
  text.remove_prefix(expected.size());
  return true;
}

template <typename Number>
bool take_number(std::string_view& text, Number& into) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), into);
  text.remove_prefix(result.ptr - text.data());
  return result.ec == std::errc{};
}

bool take_index(std::string_view& text, std::array<unsigned, 3>& into) {
  return take_number(text, into[0]) && take(text, ",") && take_number(text, into[1]) && take(text, ",") &&
         take_number(text, into[2]);
}

// "FILE:LINE: FUNCTION", where both names may hold colons and the function may be missing.
void read_place(std::string_view head, Assertion& into) {
  for (std::size_t at = head.find(':'); at != std::string_view::npos; at = head.find(':', at + 1)) {
    std::string_view rest = head.substr(at + 1);
    int line = 0;
    if (!take_number(rest, line) || !(rest.empty() || take(rest, ": "))) continue;
    into.file = head.substr(0, at);
    into.line = line;
    into.function = rest;
    return;
  }
  into.file = head;
}

}  // namespace

std::optional<Assertion> parse_assertion(std::string_view line) {
  if (!line.ends_with(kEnd)) return std::nullopt;
  line.remove_suffix(kEnd.size());
  for (std::size_t at = line.find(kBlock); at != std::string_view::npos; at = line.find(kBlock, at + 1)) {
    Assertion assertion;
    std::string_view rest = line.substr(at + kBlock.size());
    if (!take_index(rest, assertion.block) || !take(rest, "], thread: [") ||
        !take_index(rest, assertion.thread) || !take(rest, kText))
      continue;
    assertion.text = rest;
    read_place(line.substr(0, at), assertion);
    return assertion;
  }
  return std::nullopt;
}

void PrintedAssertions::add(std::thread::id thread, std::string_view piece) {
  std::string& line = unfinished_[thread];
  line += piece;
  if (auto assertion = parse_assertion(line)) {
    keep(std::move(*assertion));
  } else if (line.size() <= kLongestLine && (!line.ends_with('\n') || contains(line, kText))) {
    return;  // more is to come: an assertion's own text may have line breaks
  }
  unfinished_.erase(thread);
}

void PrintedAssertions::keep(Assertion assertion) {
  ++count_;
  const bool new_place = std::ranges::none_of(kept_, [&](const Assertion& each) {
    return each.line == assertion.line && each.file == assertion.file && each.function == assertion.function;
  });
  if (kept_.size() < (new_place ? kMostKept : kFirstFew)) kept_.push_back(std::move(assertion));
}

}  // namespace cudatrace::evidence
