// This process's place in a job of many, from the variables that launchers set.
#pragma once

#include "report/records.h"

namespace cudatrace::report {

// Leaves the record alone where no launcher has given this very process a rank.
void set_rank(ProcessRecord& process);

}  // namespace cudatrace::report
