// The self-test: commits a fault under the preload, and checks what the preload says of it.
#pragma once

#include <span>
#include <string_view>

#include "row.h"

namespace cudatrace::doctor {

struct Scenario {
  const char* name;
  const char* kernel;   // of kernels/faults.cu
  const char* finding;  // the id that the preload must give; empty for none
  int launch;           // which launch of kLaunches runs that kernel
  bool in_graph = false;
};

constexpr int kLaunches = 40;

// The first commits no fault.
std::span<const Scenario> all_scenarios();

// Compares the preload's JSON Lines with what the scenario did.
Row judge_log(const Scenario& scenario, std::string_view log);

}  // namespace cudatrace::doctor
