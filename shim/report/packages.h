// Logs the versions of the Python packages that a failure passed through.
#pragma once

#include "report/records.h"

namespace cudatrace::report {

void record_packages(const LoggedStack& stack);
void record_packages(const FindingRecord& finding);

}  // namespace cudatrace::report
