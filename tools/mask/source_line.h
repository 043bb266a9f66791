// A line of source keeps its code, and loses what its literals and comments say.
#pragma once

#include <string>
#include <string_view>

#include "mask/names.h"
#include "report/records.h"

namespace cudatrace::tools::mask {

// A line that cannot be read as code is masked whole.
std::string source_line(const report::LoggedFrame& frame, const Names& names);
// Whether the text between quotes is a device's or a kernel's name, or nothing.
bool is_harmless_literal(std::string_view text, const Names& names);

}  // namespace cudatrace::tools::mask
