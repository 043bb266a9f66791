// Small pieces of wording that all layers share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

// "512 bytes", "2 GiB", "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);
// "65,535".
std::string format_count(std::uint64_t count);
// "1 launch", "2,000 launches". The plural defaults to the singular with an s.
std::string counted(std::uint64_t count, std::string_view singular, std::string_view plural = {});
// 12040 gives "12.4".
std::string format_cuda_version(int version);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// The trimmed, non-empty pieces between any of the separators.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
// With # for each number and address. Numbers inside a name stay: sm_80 and sm_90 are different things.
std::string without_numbers(std::string_view text);
// At most `limit` bytes of `text`, cut between characters, and then an ellipsis if there was more.
std::string clip(std::string_view text, std::size_t limit);
// What follows the last slash.
std::string_view file_name(std::string_view path);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace cudatrace
