#include "table.h"

#include <algorithm>

#include "command.h"
#include "report/render.h"

namespace cudatrace::inspect {

void print_table(const Table& table, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const std::vector<Cell>& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], report::printable(row[column].text).size());
    }
  }
  const bool colour = tools::use_colour();
  for (const std::vector<Cell>& row : table) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      const Cell& cell = row[column];
      std::string text = report::printable(cell.text);
      const std::string padding(widths[column] - text.size(), ' ');
      if (colour && cell.colour) text = fmt::format(fmt::fg(*cell.colour), "{}", text);
      line += (cell.right_aligned ? padding + text : text + padding) + "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace cudatrace::inspect
