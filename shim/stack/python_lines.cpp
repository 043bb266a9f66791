#include "stack/python_lines.h"

#include <algorithm>
#include <climits>

namespace cudatrace::stack {
namespace {

// Up to 3.9: pairs of steps, in bytes and in lines, to the start of the next line.
std::int64_t line_in_lnotab(std::string_view table, std::int64_t line, std::int64_t offset) {
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= static_cast<std::uint8_t>(table[at]);
    if (offset < 0) break;
    line += static_cast<std::int8_t>(table[at + 1]);
  }
  return line;
}

// 3.10: pairs of a range's length and its step in lines.
std::int64_t line_in_ranges(std::string_view table, std::int64_t line, std::int64_t offset) {
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const bool has_line = static_cast<std::int8_t>(table[at + 1]) != INT8_MIN;
    if (has_line) line += static_cast<std::int8_t>(table[at + 1]);
    offset -= static_cast<std::uint8_t>(table[at]);
    if (offset < 0) return has_line ? line : 0;
  }
  return 0;
}

// Six bits a byte, lowest first; the lowest of all is the sign.
std::int64_t signed_varint(std::string_view bytes) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 6); ++i) {
    value |= std::int64_t{bytes[i] & 0x3f} << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  return value % 2 != 0 ? -(value / 2) : value / 2;
}

// Since 3.11: entries whose first byte alone has the top bit set, and holds their form and length.
std::int64_t line_in_locations(std::string_view table, std::int64_t line, std::int64_t offset) {
  enum Form { same_line = 10, two_lines_on = 12, no_columns = 13, long_form = 14, no_location = 15 };
  for (std::size_t at = 0; at < table.size(); ++at) {
    const auto head = static_cast<std::uint8_t>(table[at]);
    if (head < 0x80) continue;
    const int form = head >> 3 & 15;
    if (form >= same_line && form <= two_lines_on) line += form - same_line;
    if (form == no_columns || form == long_form) line += signed_varint(table.substr(at + 1));
    offset -= 2 * ((head & 7) + 1);
    if (offset < 0) return form == no_location ? 0 : line;
  }
  return 0;
}

}  // namespace

int line_at(int minor, std::string_view table, int first_line, std::int64_t offset) {
  if (offset < 0) return first_line;
  const auto decode = minor < 10 ? line_in_lnotab : minor == 10 ? line_in_ranges : line_in_locations;
  return static_cast<int>(std::clamp<std::int64_t>(decode(table, first_line, offset), 0, INT_MAX));
}

}  // namespace cudatrace::stack
