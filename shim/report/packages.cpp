#include "report/packages.h"

#include <mutex>
#include <set>

#include "base/files.h"
#include "base/package.h"
#include "base/per_process.h"
#include "base/text.h"
#include "report/output.h"

namespace cudatrace::report {
namespace {

struct Folders {
  std::mutex mutex;
  std::set<std::string> searched;
};
constinit PerProcess<Folders> folders;

// Finding a file's package takes milliseconds.
bool is_in_new_folder(const std::string& file) {
  const std::lock_guard lock(folders->mutex);
  const std::string folder = folder_of(file);
  return folders->searched.insert(folder.ends_with("-packages") ? file : folder).second;
}

}  // namespace

void record_packages(const LoggedStack& stack) {
  if (output::json_path().empty()) return;
  for (const Frame& frame : stack.frames()) {
    if (!frame.python || frame.owner == Owner::user || !contains(frame.file, "/") ||
        !is_in_new_folder(frame.file))
      continue;
    if (const std::optional<Package> package = owning_package(frame.file))
      output::write_once(PackageRecord{package->name, package->version});
  }
}

void record_packages(const FindingRecord& finding) {
  record_packages(finding.stack);
  for (const LoggedRelated& each : finding.related) record_packages(each.stack);
  for (const LoggedSuspect& each : finding.suspects) record_packages(each.stack);
}

}  // namespace cudatrace::report
