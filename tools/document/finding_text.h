// Findings and exceptions as the lines that a report shows.
#pragma once

#include <string>

#include "log/job.h"

namespace cudatrace::tools {

// The kernel's whole name, and each stack without folding.
std::string describe_stacks(const report::FindingRecord& record);
std::string describe_stack(std::string_view title, const report::LoggedStack& stack);
// The rows that report::to_text leaves out.
std::string describe_folded_details(const Finding& finding);

// Its name and text, and the user's frames or, if `briefly`, only the last of them.
std::string describe_exception(const report::ExceptionRecord& exception, bool briefly);

}  // namespace cudatrace::tools
