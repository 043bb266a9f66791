// Text in aligned columns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fmt/color.h>

namespace cudatrace::inspect {

struct Cell {
  std::string text;
  std::optional<fmt::terminal_color> colour;  // shown only on a terminal
  bool right_aligned = false;
};

using Table = std::vector<std::vector<Cell>>;

// Escapes the text, since much of it comes from the inspected files.
void print_table(const Table& table, std::string_view indent);

}  // namespace cudatrace::inspect
