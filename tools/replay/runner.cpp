#include "replay/runner.h"

#include <cstdlib>

#include <cuda.h>
#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "image/elf.h"
#include "pattern.h"
#include "replay/child.h"
#include "replay/fit.h"
#include "replay/status.h"
#include "snapshot/rules.h"

namespace cudatrace::replay {
namespace {

using End = Outcome::End;

constexpr Seconds kStartingTime{120};  // also for compiling PTX
constexpr double kSlowestBytesPerSecond = 20e6;
constexpr int kLayouts = 4;
// Writing a dump and checking each access both count as the kernel's time.
constexpr int kSlowdown = 5;
constexpr std::size_t kMostLogBytes = 64 << 20;

// Without skip_abort the driver would end the child. Driver 580 gives up on a dump at some banks of
// constants.
constexpr const char* kDumpFlags =
    "skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_abort";

std::string with_last_words(std::string problem, const std::string& log) {
  if (problem.empty()) problem = "gave no answer";
  const std::vector<std::string> lines = split(read_file(log), "\n");
  return lines.empty() ? problem : problem + ": " + lines.back();
}

std::string visible_name(int ordinal) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  return list != nullptr ? split(list, ",").at(ordinal) : std::to_string(ordinal);
}

tools::Inventory list_gpus(const Workroom& room) {
  const std::string answer = room.fresh("answer");
  const Process process{
      .command = {executable_path(), kListGpus, answer}, .log = room.fresh("log"), .limit = kStartingTime};
  if (const std::string problem = run_process(process); !problem.empty()) {
    throw CannotReplay(fmt::format("the process that asks the driver for its GPUs {}; run `cudatrace doctor`",
                                   with_last_words(problem, process.log)));
  }
  return tools::decode_inventory(read_file(answer));
}

}  // namespace

Runner::Runner(const std::string& folder, const snapshot::Snapshot& snapshot, int seconds)
    : folder_(resolved_path(folder)),
      snapshot_(snapshot),
      seconds_(seconds),
      loading_time_(kStartingTime + Seconds(snapshot::saved_bytes(snapshot) / kSlowestBytesPerSecond)) {
  const tools::Inventory inventory = list_gpus(room_);
  here_ = {choose_gpu(snapshot, inventory), inventory.driver_version};
}

Outcome Runner::run(Process process, std::size_t launch, int seconds,
                    const std::vector<std::string>& options) const {
  const std::string answer = room_.fresh("answer");
  process.command.insert(process.command.end(), {executable_path(), kRunLaunch, answer, folder_,
                                                 std::to_string(launch), std::to_string(seconds)});
  process.command.insert(process.command.end(), options.begin(), options.end());
  // The driver takes more addresses for itself with each GPU that it sees.
  process.variables.emplace_back("CUDA_VISIBLE_DEVICES", visible_name(here_.gpu.ordinal));
  process.limit = loading_time_ + Seconds(seconds);
  for (int layout = 1;; ++layout) {
    if (layout == kLayouts) process.command.emplace_back("--make-do");
    room_.fresh("answer");
    process.log = room_.fresh("log");
    const std::string problem = run_process(process);
    const std::optional<Outcome> outcome = decode_outcome(read_file(answer));
    if (!outcome) return {End::not_run, "its process " + with_last_words(problem, process.log)};
    if (outcome->end != End::addresses_taken || layout == kLayouts) return *outcome;
    process.other_layout = !process.other_layout;
  }
}

Outcome Runner::run_plainly(std::size_t launch) const { return run({}, launch, seconds_); }

Runner::Look<Crash> Runner::dump(std::size_t launch, const Outcome& first, bool exit_barrier) const {
  const std::string path = room_.fresh("dump");
  std::vector<std::string> options{"--dump", path};
  if (exit_barrier) options.emplace_back("--exit-barrier");
  const Outcome outcome = run({.variables = {{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1"},
                                             {"CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION", "0"},
                                             {"CUDA_COREDUMP_GENERATION_FLAGS", kDumpFlags},
                                             {"CUDA_COREDUMP_FILE", tools::as_pattern(path)}}},
                              launch, seconds_ * kSlowdown, options);
  if (const auto file = image::Elf::open(path)) {
    if (!is_whole_dump(file->bytes())) return {.lack = "the driver did not finish its core dump"};
    if (auto crash = read_core_dump(file->bytes(), snapshot_.launches[launch].kernel)) {
      crash->elsewhere = faulted_apart(first, outcome);
      return {std::move(crash)};
    }
    return {.lack = "the driver's core dump shows no warp that faulted"};
  }
  if (outcome.end == End::faulted || outcome.end == End::clean)
    return {.lack = "a second run left no core dump"};
  return {.lack = "a second run, for a core dump, " + describe(outcome, seconds_ * kSlowdown)};
}

Runner::Look<Crash> Runner::run_for_dump(std::size_t launch, const Outcome& first) const {
  // An assertion or a trap stops its warp by itself. Where a warp stands in the barrier says nothing.
  if (first.error == CUDA_ERROR_ASSERT || first.error == CUDA_ERROR_LAUNCH_FAILED)
    return dump(launch, first, false);
  Look<Crash> held = dump(launch, first, true);
  if (held.result && held.result->exact) return held;
  Look<Crash> plain = dump(launch, first, false);
  if (!held.result || (plain.result && plain.result->warp)) return plain;
  held.result->exact = plain.result.has_value();
  held.result->places = plain.result.value_or(Crash{}).places;
  held.result->elsewhere |= plain.result && plain.result->elsewhere;
  return held;
}

Runner::Look<SanitizerReport> Runner::run_sanitized(std::size_t launch, const std::string& sanitizer) const {
  const std::string log = room_.fresh("sanitizer");
  const Outcome outcome =
      run({.command = sanitizer_command(sanitizer, tools::as_pattern(log))}, launch, seconds_ * kSlowdown);
  SanitizerReport report = read_sanitizer_log(read_file(log, kMostLogBytes));
  if (!report.errors.empty()) return {.result = std::move(report), .differences = outcome.lacks};
  return {.lack = fmt::format("reported no access; under it the launch {}{}",
                              describe(outcome, seconds_ * kSlowdown),
                              report.complaint.empty() ? "" : ". It said: " + report.complaint)};
}

}  // namespace cudatrace::replay
