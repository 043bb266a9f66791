// Who this process is.
#pragma once

#include <string>
#include <string_view>

#include "report/records.h"

namespace cudatrace::report {

// All but the clock and the flight recorder's file.
ProcessRecord describe_process();
void set_rank(ProcessRecord& process);
// "Debian GNU/Linux 12 (bookworm), Linux 6.1.0 x86_64, glibc 2.36".
std::string describe_system();

// An environment variable's value, or an empty string.
std::string variable(const char* name);

// Whether the name of a variable or flag suggests that its value is a password or the like.
bool names_a_secret(std::string_view name);

int thread_id();
std::string thread_name();

}  // namespace cudatrace::report
