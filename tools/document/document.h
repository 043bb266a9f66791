// The report that a user attaches to an issue.
#pragma once

#include <string>

#include "log/job.h"

namespace cudatrace::tools {

std::string write_report(const Job& job, bool redact);

}  // namespace cudatrace::tools
