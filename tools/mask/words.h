// What can be told from a word alone.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::tools::mask {

inline const std::string kMasked = "<masked>";

inline bool is_digit(char each) { return each >= '0' && each <= '9'; }
inline bool is_upper(char each) { return each >= 'A' && each <= 'Z'; }
inline bool is_lower(char each) { return each >= 'a' && each <= 'z'; }
// All that is not ASCII counts, for the sake of accents.
inline bool is_letter(char each) { return is_lower(each) || is_upper(each) || (each & 0x80) != 0; }
inline bool is_alphanumeric(char each) { return is_letter(each) || is_digit(each); }
inline bool is_one_of(char each, std::string_view some) { return some.find(each) != std::string_view::npos; }

// How many characters at the start are letters, digits or among `others`.
std::size_t word_length(std::string_view text, std::string_view others = {});
inline bool is_word(std::string_view text, std::string_view others = {}) {
  return !text.empty() && word_length(text, others) == text.size();
}
std::size_t count_digits(std::string_view text);
// A list has spaces between its words.
bool is_listed(std::string_view word, std::string_view list);
bool starts_with_listed(std::string_view word, std::string_view list);
// The runs of letters, in lower case: "hf", "api" and "key" for HF_apiKey2.
std::vector<std::string> pieces_of(std::string_view name);

// Made of the trade's everyday words and of versions, as lib64, cuda-12.4 and float16 are.
bool is_generic(std::string_view name);
// Reads like a word or an identifier that someone thought of, and not like a generated key.
bool is_readable(std::string_view name);
// "32", "-1e-4", "8G", "0,1" or "224x224", but no IP address.
bool is_number(std::string_view text);
bool has_ip_address(std::string_view text);
// Ends as the name of a source file, a library or a model's file does.
bool has_file_ending(std::string_view name);
// "db.example", unlike "train.py", "torch.half" or "Llama-3.1".
bool may_be_host(std::string_view name);
// Starts as the access tokens of a well-known service do.
bool is_token(std::string_view word);
// These two only take away from what would else be kept, such as a number. No value is kept because its name
// is not among them.
bool names_a_credential(std::string_view name);
bool names_something_private(std::string_view name);

}  // namespace cudatrace::tools::mask
