// A call's arguments and result as text.
#pragma once

#include "interpose/call.h"
#include "report/finding.h"

namespace cudatrace::interpose {

// After a success, what the call stored through a pointer is shown too.
std::vector<Detail> decode_arguments(const Call& call);

// As the library that was called names and describes its result.
std::string error_name(const Call& call);
std::string error_text(const Call& call);
// 12000 for any cudart 12; 0 for the driver, or if unknown.
int runtime_version(const Call& call);
// Whether the call goes to a cudart in which this name takes other parameters than its row has.
bool has_older_parameters(const Call& call);

}  // namespace cudatrace::interpose
