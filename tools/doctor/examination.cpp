#include "examination.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::doctor {
namespace {

std::size_t count_of(const Rows& rows, Status status) {
  return std::ranges::count_if(rows, [&](const Row& row) { return row.status == status; });
}

}  // namespace

Verdict verdict_on(const Examination& examination) {
  if (examination.gpus.empty())
    return {Status::failed, "It is the machine: no CUDA program can run here as it is."};
  Rows rows = examination.machine;
  std::vector<std::string> faulty;
  for (const GpuExamination& each : examination.gpus) {
    rows.insert(rows.end(), each.facts.begin(), each.facts.end());
    rows.insert(rows.end(), each.checks.begin(), each.checks.end());
    if (count_of(each.facts, Status::failed) + count_of(each.checks, Status::failed) > 0) {
      faulty.push_back(std::to_string(each.gpu.ordinal));
    }
  }
  if (!faulty.empty()) {
    return {Status::failed,
            fmt::format("It is the machine: {} failed on GPU {}.",
                        counted(count_of(rows, Status::failed), "check"), join(faulty, ", "))};
  }
  if (const std::size_t blocked = count_of(rows, Status::blocked); blocked > 0) {
    return {Status::blocked, fmt::format("No verdict: {} could not run.", counted(blocked, "check"))};
  }
  const std::string passed =
      fmt::format("The machine passed {}", counted(count_of(rows, Status::passed), "check"));
  if (count_of(examination.self_test, Status::failed) > 0) {
    return {Status::failed,
            passed + ", but cudatrace failed its self-test. Please report that with this output."};
  }
  if (const std::size_t warnings = count_of(rows, Status::warning); warnings > 0) {
    return {Status::warning,
            fmt::format("{}, but see the {} above.", passed, warnings == 1 ? "warning" : "warnings")};
  }
  return {Status::passed, passed + ". To look at your program: cudatrace run -- YOUR COMMAND"};
}

}  // namespace cudatrace::doctor
