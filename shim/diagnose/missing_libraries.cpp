// A driver or a library that the program wanted and did not get.
#include <algorithm>

#include "base/loaded.h"
#include "base/per_process.h"
#include "diagnose/diagnose.h"
#include "diagnose/pending.h"
#include "evidence/start.h"
#include "explain/explain.h"
#include "machine/cuda_library.h"
#include "machine/library_check.h"
#include "report/report.h"
#include "state/thread.h"

namespace cudatrace::diagnose {
namespace {

// Printing an exception can load a few.
constexpr std::size_t kMostLaterLoads = 4;

constinit PerProcess<std::atomic<bool>> driver_reported;

// They use the driver's cache if there is one, and work without.
bool is_compiler(std::string_view path) {
  const std::string_view stem = machine::library_stem(path);
  return stem.starts_with("libnvrtc") || stem.starts_with("libnvJitLink");
}

void report_driver(std::optional<evidence::Refusal> refusal) {
  if (!refusal) return;
  *driver_reported = true;
  Finding finding = explain::explain(*refusal);
  finding.call.reset();
  report::publish(finding);
}

// Why a library that was not found deserves a warning after all. Empty if it does not.
std::string_view why_it_matters(std::string_view stem, const Ending& ending, std::size_t loaded_then) {
  const std::vector<LoadedFile> files = loaded_files();
  // Programs try several names for one library.
  const bool got_it = std::ranges::any_of(
      files, [&](const LoadedFile& each) { return machine::library_stem(each.path) == stem; });
  if (got_it || libraries::has(stem, libraries::optional) || *driver_reported || report::error_stands())
    return {};
  if (ending.status != 0 && ending.progress_since == 0 && files.size() <= loaded_then + kMostLaterLoads)
    return "the program failed soon afterwards, which this may have caused";
  return state::total_launches() == 0 && ending.progress_since == 0
             ? "the program never ran a kernel, so it may have fallen back to the CPU"
             : "";
}

// `explain` gives the note about the library, or nothing if it is there.
void hold_until_end(const std::string& name, FindingNumber number,
                    std::function<std::optional<Finding>()> explain) {
  const std::string stem(machine::library_stem(name));
  const auto tell = [stem, explain = std::move(explain), loaded = loaded_files().size(),
                     stack = stack::capture()](const Ending& ending) {
    const std::string_view why = why_it_matters(stem, ending, loaded);
    std::optional<Finding> finding = why.empty() ? std::nullopt : explain();
    if (!finding) return finding;
    finding->severity = Severity::warning;
    finding->details.push_back({"why shown", std::string(why)});
    finding->stack = stack;
    finding->stack_label = "loaded at";
    return finding;
  };
  stack::watch_for_exception(conclude_interrupted);
  add_case({.hold = Case::Hold::for_end, .number = number, .tell = tell, .key = stem});
}

}  // namespace

// dlopen's result is out of our sight, and not every program asks for its reason.
void library_wanted(const std::string& name, const void* requester) {
  if (!machine::is_cuda_library(name)) return;
  const std::string path = path_at(requester);
  if (name.starts_with("libcuda.so") && is_compiler(path)) return;
  if (name == "libcuda.so.1") report_driver(evidence::missing_driver(path));
  hold_until_end(name, FindingNumber::none, [name, path]() -> std::optional<Finding> {
    if (machine::find_library(name, path)) return std::nullopt;
    return machine::explain_load_failure(name + ": cannot open shared object file", path);
  });
}

void library_refused(std::string_view message, const std::string& requester) {
  std::optional<Finding> finding = machine::explain_load_failure(message, requester);
  if (!finding) return;
  finding->stack = stack::capture();
  finding->stack_label = "loaded at";
  // A look for a library that is not there does not yet make this a process that uses CUDA.
  const bool only_looked = finding->severity == Severity::note;
  const FindingNumber number =
      !only_looked || state::total_calls() != 0 ? report::publish(*finding) : FindingNumber::none;
  if (only_looked) hold_until_end(finding->repeat_key, number, [finding] { return finding; });
}

void check_runtime_version(int version, const void* caller) {
  report_driver(evidence::outdated_driver(version, caller));
}

}  // namespace cudatrace::diagnose
