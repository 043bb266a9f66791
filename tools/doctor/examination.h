// All that the doctor found, and its verdict.
#pragma once

#include <string>
#include <vector>

#include "row.h"

namespace cudatrace::doctor {

struct GpuExamination {
  Gpu gpu;
  Rows facts;
  Rows checks;
};

struct Examination {
  Inventory inventory;
  Rows machine;
  std::vector<GpuExamination> gpus;
  Rows self_test;
};

struct Verdict {
  Status status;  // passed, warning, blocked or failed
  std::string text;
};

Verdict verdict_on(const Examination& examination);

}  // namespace cudatrace::doctor
