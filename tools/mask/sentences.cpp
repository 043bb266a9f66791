#include "mask/sentences.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "mask/source_line.h"
#include "mask/values.h"
#include "mask/words.h"

namespace cudatrace::tools::mask {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

struct Quotes {
  std::string_view opener;
  std::string_view closer;
};
constexpr auto kQuotes =
    std::to_array<Quotes>({{"\"", "\""}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}, {"«", "»"}});

std::string_view take(std::string_view& text, std::size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

// What hangs on to a path, as in x.cubin?sig=a. Returns its mask, or nothing if there is none.
std::string take_query(std::string_view& text) {
  if (text.size() < 2 || !is_one_of(text[0], "?#&") || !is_alphanumeric(text[1])) return {};
  take(text, text.find_first_of(kSpaces));
  return kMasked;
}

// The manuals and downloads that advice points to.
bool is_public_url(std::string_view url) {
  constexpr std::string_view kScheme = "https://";
  if (!url.starts_with(kScheme) || !is_word(url.substr(kScheme.size()), "/._-#")) return false;
  const std::string_view host = url.substr(kScheme.size(), url.find('/', kScheme.size()) - kScheme.size());
  return is_listed(host,
                   "developer.nvidia.com docs.nvidia.com docs.pytorch.org download.pytorch.org pytorch.org "
                   "www.nvidia.com");
}

// The quotes that open at `at`, or null. An apostrophe is none, but the one in b'bytes' is.
const Quotes* quotes_at(std::string_view text, std::size_t at) {
  const auto* quotes = std::ranges::find_if(
      kQuotes, [&](const Quotes& each) { return text.substr(at).starts_with(each.opener); });
  if (quotes == kQuotes.end()) return nullptr;
  const bool follows_word = at > 0 && is_alphanumeric(text[at - 1]);
  const bool follows_prefix =
      follows_word && is_one_of(text[at - 1], "bru") && (at == 1 || !is_alphanumeric(text[at - 2]));
  return quotes->opener == "'" && follows_word && !follows_prefix ? nullptr : quotes;
}

// Up to the closing quote, or all if the text was cut off before it.
std::size_t quoted_length(std::string_view text, std::string_view closer) {
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text.substr(at).starts_with(closer) && word_length(text.substr(at + closer.size(), 1)) == 0)
      return at;
  }
  return text.size();
}

bool is_plain_atom(std::string_view atom, const Names& names) {
  constexpr std::size_t kLongestNumber = 15;
  constexpr std::size_t kLongestAddress = 18;
  constexpr std::size_t kLongestAcronym = 5;
  if (names.is_kernel(atom)) return true;
  if (atom.starts_with("0x")) return atom.size() <= kLongestAddress && is_word(atom);
  if (is_number(atom)) return count_digits(atom) <= kLongestNumber;
  if (atom.size() > kLongestAcronym && std::ranges::all_of(atom, is_upper))
    return is_generic(atom) || is_listed(atom, "ASSERT FAILED INTERNAL WARNING");
  return is_readable(atom) && !may_be_host(atom.substr(0, atom.find('/')));
}

// What stands between spaces is judged as a whole, so that no part of a password is left over.
bool is_plain(std::string_view word, const Names& names) {
  for (std::size_t at = word.find(':'); at != std::string_view::npos; at = word.find(':', at + 2)) {
    // std::vector and cuda:0, but not name:password or an IPv6 address.
    const bool is_scope = word.substr(at).starts_with("::") && count_digits(word.substr(0, at)) == 0;
    const std::string_view left = word.substr(0, at);
    const bool is_index = at == word.rfind(':') && is_number(word.substr(at + 1)) &&
                          (is_generic(left) || has_file_ending(left));
    if (!is_scope && !is_index) return false;
  }
  return std::ranges::all_of(split(word, "()[]<>,:'"),
                             [&](const std::string& atom) { return is_plain_atom(atom, names); });
}

// NCCL writes a peer as host<port>, and a host's name may read like any word.
bool names_unknown_peer(std::string_view word, const Names& names) {
  const std::size_t open = word.find('<');
  if (open == std::string_view::npos) return false;
  const std::string_view host = word.substr(0, open);
  const std::string_view port = word.substr(open + 1, word.find('>', open) - open - 1);
  return !port.empty() && count_digits(port) == port.size() && !names.is_kernel(host) &&
         names.host(host) == host;
}

class Message {
 public:
  Message(std::string_view text, const Names& names) : rest_(text), names_(names) {}

  std::string masked() {
    while (!rest_.empty()) {
      if (const Quotes* quotes = quotes_at(rest_, 0)) {
        add_quoted(*quotes);
      } else if (rest_.starts_with(kMasked)) {
        shown_ += take(rest_, kMasked.size());
      } else if (rest_.starts_with('/') || rest_.starts_with("~/")) {
        add_path();
      } else if (word_length(rest_.substr(0, 1), "_") == 0) {
        shown_ += take(rest_, 1);
      } else {
        add_word();
      }
    }
    return shown_;
  }

 private:
  void add_quoted(const Quotes& quotes) {
    shown_ += take(rest_, quotes.opener.size());
    const std::string_view text = take(rest_, quoted_length(rest_, quotes.closer));
    // PyTorch puts calls and variables in backticks, and cudatrace commands.
    if (quotes.opener == "`" && !contains(text, "`") &&
        starts_with_listed(text, "cu CU TORCH_ torch. gdb kill")) {
      shown_ += message(text, names_);
    } else {
      const bool is_type =
          is_listed(text, "BFloat16 Float Half Long NoneType Tensor dict float int list str tuple");
      shown_ += is_type || is_harmless_literal(text, names_) ? text : kMasked;
    }
    shown_ += take(rest_, quotes.closer.size());
    is_announced_ = false;
  }

  void add_path() {
    const std::string_view path = take(rest_, names_.path_length(rest_));
    shown_ += std::exchange(is_announced_, false) ? kMasked : names_.path(path);
    shown_ += take_query(rest_);
  }

  // Up to a space or a quote, without the punctuation at its end.
  std::string_view take_word() {
    std::size_t end = 1;
    while (end < rest_.size() && !is_one_of(rest_[end], kSpaces) && quotes_at(rest_, end) == nullptr) ++end;
    while (word_length(rest_.substr(end - 1, 1), "_") == 0) --end;
    return take(rest_, end);
  }

  void add_word() {
    const std::string_view word = take_word();
    const bool is_link = is_listed(word, "is was");  // the password is …
    const bool is_hidden =
        is_announced_ && !is_link &&
        !is_listed(word,
                   "a and are at be error for found has have id ids in index indices invalid "
                   "missing must not of or required should the to with");
    shown_ += is_hidden ? kMasked : masked_word(word);
    // A pass phrase has several words.
    while (is_hidden && is_introduced_ && rest_.size() > 1 && rest_[0] == ' ' && is_letter(rest_[1])) {
      take(rest_, 1);
      take_word();
    }
    is_introduced_ = is_link || trim(rest_).starts_with(':');
    if (is_link) return;
    const bool is_label = trim(rest_).starts_with(':') || trim(rest_).starts_with('=');
    is_announced_ = is_label ? names_something_private(word) && !is_listed(word, "code address")
                             : is_listed(word, "Basic user") ||
                                   (is_word(word, "_-") && word != "pass" && names_a_credential(word));
  }

  std::string masked_word(std::string_view word) const {
    if (names_.is_kernel(word) || is_public_url(word)) return std::string(word);
    if (names_.host(word) != word && !is_number(word)) return names_.host(word);
    if (names_.has_secret(word) || names_unknown_peer(word, names_)) return kMasked;
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos) return is_plain(word, names_) ? names_.path(word) : kMasked;
    const std::string_view name = word.substr(0, equals);
    if (!is_plain(name, names_)) return kMasked;
    const std::size_t start = word.find_first_not_of("=([", equals);
    return std::string(word.substr(0, start)) + assigned(name, word.substr(start), names_);
  }

  std::string_view rest_;
  const Names& names_;
  std::string shown_;
  bool is_announced_ = false;   // the word before says that a secret follows
  bool is_introduced_ = false;  // and so does a colon or "is"
};

// Versions such as 10.3.5.147 look the same, but have no port.
bool is_ip_address(std::string_view word, std::string_view after) {
  const bool has_port = after.size() > 1 && is_one_of(after[0], ":<") && is_digit(after[1]);
  return is_digit(word.front()) && has_ip_address(word) &&
         (has_port || starts_with_listed(word, "192.168. 172."));
}

std::string masked_in_own_text(std::string_view word, std::string_view after, const Names& names) {
  if (names.is_kernel(word)) return std::string(word);
  // The place "app+0x1a2b" has a file's name too.
  if (contains(word, "/") || has_file_ending(word) || names.is_file(word.substr(0, word.find("+0x"))))
    return names.path(word);
  if (is_token(word) || is_ip_address(word, after)) return kMasked;
  // A host that is called "memory" or "12" is not what our sentence speaks of.
  return std::ranges::all_of(word, is_letter) || is_number(word) ? std::string(word) : names.host(word);
}

// The name in "process 4182 (name) holds", which may be of another user's program.
std::size_t process_name_length(std::string_view before, std::string_view text) {
  if (!text.starts_with(" (") ||
      !before.substr(0, before.find_last_not_of("0123456789") + 1).ends_with("process "))
    return 0;
  const std::size_t end = text.rfind(") holds");
  return end == std::string_view::npos || is_generic(text.substr(2, end - 2)) ? 0 : end + 1;
}

}  // namespace

std::string message(std::string_view text, const Names& names) { return Message(text, names).masked(); }

std::string advice(std::string_view text, const Names& names) {
  std::string shown;
  while (!text.empty()) {
    const std::size_t length = names.path_length(text);
    if (length == 0) {
      if (take(text, process_name_length(shown, text)).empty()) shown += take(text, 1);
    } else if (text.substr(length).starts_with("://")) {
      const std::string_view rest = text.substr(0, text.find_first_of(kSpaces));
      const std::string_view url = take(text, rest.find_last_not_of(".,;)`'\"") + 1);
      shown += is_public_url(url) ? url : kMasked;
    } else {
      const std::string_view word = take(text, length);
      shown += masked_in_own_text(word, text, names);
      if (contains(word, "/") || has_file_ending(word)) shown += take_query(text);
    }
  }
  return shown;
}

std::string account(std::string_view text, const Names& names) {
  std::string shown;
  while (!text.empty()) {
    shown += advice(take(text, text.find('"')), names);
    shown += take(text, 1);
    // These are settings, such as "GPU-1a2b,0", and the messages of assertions.
    const std::string_view quoted = take(text, quoted_length(text, "\""));
    const bool is_gpus = starts_with_listed(quoted, "GPU- MIG-");
    shown += is_gpus ? variable("CUDA_VISIBLE_DEVICES", quoted, names) : message(quoted, names);
    shown += take(text, 1);
  }
  return shown;
}

}  // namespace cudatrace::tools::mask
