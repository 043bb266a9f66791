#include "checks/libraries.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "base/loaded.h"
#include "base/per_process.h"
#include "machine/cuda_library.h"
#include "machine/library_check.h"
#include "machine/package.h"
#include "report/report.h"
#include "state/thread.h"

namespace cudatrace::checks {
namespace {

struct Missing {
  Finding note;
  FindingNumber number = FindingNumber::none;
  std::uint64_t launches = 0;  // at that moment
  std::size_t loaded = 0;
};

// These are optional wherever they are tried, and a missing driver has a finding of its own.
constexpr auto kOptional = std::to_array<std::string_view>(
    {"libcuda", "libnvidia-ml", "libnvToolsExt", "libcufile", "libcutensor", "libcutensorMg"});
// Printing an exception can load a few.
constexpr std::size_t kMostLaterLoads = 4;

struct Libraries {
  std::mutex mutex;
  std::set<std::string> recorded;
  std::set<std::string> conflicts;
  std::map<std::string, Missing, std::less<>> missing;  // by stem
};

constinit PerProcess<Libraries> libraries;

bool is_new(std::set<std::string>& seen, const std::string& key) {
  const std::lock_guard lock(libraries->mutex);
  return seen.insert(key).second;
}

}  // namespace

void record_library(const std::string& path) {
  // Finding the package takes time, and only the JSON has the list.
  if (!report::wants_notes() || !is_new(libraries->recorded, path)) return;
  const machine::Package package = machine::owning_package(path).value_or(machine::Package{});
  report::record_library(path, package.name, package.version);
  if (machine::library_stem(path) != "libcudart") return;
  // cudaRuntimeGetVersion could initialise CUDA, or set the program's last error.
  int major = 0;
  int minor = 0;
  std::sscanf(machine::library_release(path).c_str(), "%d.%d", &major, &minor);
  report::record_runtime(path, major * 1000 + minor * 10);
}

void check_libraries(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (machine::is_cuda_library(path)) record_library(path);
  }
  for (const Finding& conflict : machine::find_conflicts(paths)) {
    if (is_new(libraries->conflicts, conflict.repeat_key)) report::publish(conflict);
  }
}

void check_load_failure(std::string_view message, const std::string& requester) {
  std::optional<Finding> finding = machine::explain_load_failure(message, requester);
  if (!finding) return;
  finding->stack = stack::capture();
  finding->stack_label = "loaded at";
  // A look for a library that is not there does not yet make this a process that uses CUDA.
  const bool only_looked = finding->severity == Severity::note;
  if (!only_looked) report::begin();
  const FindingNumber number =
      !only_looked || state::total_calls() != 0 ? report::publish(*finding) : FindingNumber::none;
  if (!only_looked) return;
  const std::size_t loaded = loaded_files().size();
  const std::lock_guard lock(libraries->mutex);
  libraries->missing.insert_or_assign(std::string(machine::library_stem(finding->repeat_key)),
                                      Missing{*finding, number, state::total_launches(), loaded});
}

void report_missing_libraries() {
  std::unique_lock lock(libraries->mutex);
  auto missing = std::move(libraries->missing);
  lock.unlock();
  if (missing.empty()) return;
  // Programs try several names for one library.
  const std::vector<LoadedFile> files = loaded_files();
  for (const LoadedFile& file : files) missing.erase(std::string(machine::library_stem(file.path)));
  for (auto& [stem, each] : missing) {
    const bool went_on =
        state::total_launches() != each.launches || files.size() > each.loaded + kMostLaterLoads;
    if (went_on || std::ranges::count(kOptional, stem) != 0) continue;
    each.note.severity = Severity::warning;
    each.note.details.push_back(
        {"why shown", "the program failed soon afterwards, which this may have caused"});
    each.note.supersedes = {each.number};
    report::begin();
    report::publish(each.note);
  }
}

}  // namespace cudatrace::checks
