#include "report/snapshot_folder.h"

#include <cerrno>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "report/files.h"

namespace cudatrace::report {
namespace {

// The errno value that writing in the folder would meet, once its missing parents are made.
int error_of(const std::string& folder) {
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0) {
    const int error = errno;
    return error == ENOENT && folder_of(folder) != folder ? error_of(folder_of(folder)) : error;
  }
  // The dot makes it fail for a file.
  return access((folder + "/.").c_str(), W_OK | X_OK) == 0 ? 0 : errno;
}

}  // namespace

std::string snapshot_folder_problem(const std::string& pattern) {
  if (pattern.empty()) return "";
  const std::string folder = from_start_directory(expand_path(pattern).value_or(pattern));
  const int error = error_of(folder);
  return error == 0 ? "" : fmt::format("cannot write snapshots in {}: {}", folder, error_text(error));
}

}  // namespace cudatrace::report
