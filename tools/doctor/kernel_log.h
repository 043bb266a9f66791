// The NVIDIA module's complaints in the kernel log: Xid messages, and failures to start.
#pragma once

#include <string_view>

#include "row.h"

namespace cudatrace::doctor {

// `log` is as klogctl gives it, and `now` is the time since boot in seconds.
Rows explain_kernel_log(std::string_view log, double now);

Rows kernel_log_rows();

}  // namespace cudatrace::doctor
