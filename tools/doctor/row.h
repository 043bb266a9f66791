// One line of the doctor's report: a fact, or the result of a check.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "child/inventory.h"

namespace cudatrace::doctor {

using tools::Gpu;
using tools::Inventory;

// From best to worst.
enum class Status {
  info,
  passed,
  skipped,  // does not apply to this GPU or driver
  warning,
  blocked,  // applies, but could not run
  failed,
};

struct Row {
  std::string name;
  Status status = Status::info;
  std::string detail;
  std::string fix;
  std::map<std::string, std::uint64_t> values;  // the figures in `detail`, for programs
};

using Rows = std::vector<Row>;

}  // namespace cudatrace::doctor
