// From a line of a log to a record.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "report/records.h"

namespace cudatrace::tools {

struct ParsedLine {
  report::Stamp stamp;
  std::optional<report::Record> record;  // empty for a type that this release does not know
};

// A quick test that every record passes, whole or cut off after its stamp, and next to no other JSON.
bool has_stamp(std::string_view line);

class LineParser {
 public:
  // Nothing if the line is not a JSON object with a type and a stamp. A key of the wrong kind counts as
  // absent.
  std::optional<ParsedLine> parse(std::string_view line);

 private:
  std::optional<std::string> lift_stacks(std::string_view line);
  std::optional<std::size_t> stack_index(std::string_view text);

  std::unordered_map<std::string, std::size_t> stack_indices_;
  std::vector<report::LoggedStack> stacks_;
};

}  // namespace cudatrace::tools
