// How findings describe GPU work.
#pragma once

#include "checks/running.h"
#include "report/finding.h"

namespace cudatrace::checks {

// "4x1x1".
std::string format_dimensions(const state::Dimensions& size);
// "grid 4x1x1, block 256x1x1".
std::string describe_shape(const state::LaunchShape& shape);
// The kernel's short name, or what kind of work it is.
std::string name_of(const state::Work& work);
// "#3 on GPU 0 (NVIDIA H100), default stream, grid 1x1x1, block 64x1x1, from libtorch_cuda.so".
std::string describe_launch(const Running& running);

// Makes `running` the subject of a finding: its kernel, number, configuration and stacks.
void set_culprit(Finding& finding, const Running& running);
// Lists `running` as suspects. Those that differ only in their numbers are listed once.
void set_suspects(Finding& finding, const std::vector<Running>& running);

}  // namespace cudatrace::checks
