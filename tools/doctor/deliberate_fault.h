// Runs a scenario of the self-test: this program again, with the preload and a hidden subcommand.
#pragma once

#include <chrono>

#include "child/child.h"
#include "row.h"
#include "self_test.h"

namespace cudatrace::doctor {

// The answer is the preload's log.
tools::ChildResult trace_scenario(const Scenario& scenario, const Gpu& gpu, std::chrono::milliseconds limit);
// Sets `hung` if the program did not end within the limit.
Row run_scenario(const Scenario& scenario, const Gpu& gpu, std::chrono::milliseconds limit, bool& hung);

}  // namespace cudatrace::doctor
