// The report for programs.
#pragma once

#include <string>

#include "log/job.h"

namespace cudatrace::tools {

std::string write_json_report(const Job& job, bool redact);

}  // namespace cudatrace::tools
