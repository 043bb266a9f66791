#include "replay/choice.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <tuple>

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.h"
#include "command.h"
#include "replay/wording.h"
#include "report/render.h"
#include "snapshot/reader.h"

namespace cudatrace::replay {
namespace {

namespace fs = std::filesystem;

constexpr std::array kFiles = {snapshot::kManifestFile, snapshot::kCodeFile, snapshot::kMemoryFile};

[[noreturn]] void refuse(const std::string& path, std::string_view problem) {
  throw tools::BadInput(report::printable(fmt::format("{} {}", path, problem)));
}

// One that has lost some of its files is still meant, and the reader says which.
bool is_snapshot(const fs::path& folder) {
  return std::ranges::any_of(kFiles, [&](const char* name) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(folder / name, ignored));
  });
}

bool is_unfinished(const fs::path& folder) {
  return contains(folder.filename().native(), snapshot::kUnfinished);
}

struct Found {
  Choice::Other snapshot;
  std::int64_t time = INT64_MIN;
  fs::file_time_type written;  // decides within one second, unless a copy has changed it

  auto age() const { return std::tie(time, written, snapshot.folder); }
};

Found look_at(const fs::path& folder) {
  std::error_code ignored;
  Found found{.snapshot = {folder},
              .written = fs::last_write_time(folder / snapshot::kManifestFile, ignored)};
  try {
    const snapshot::Origin origin = snapshot::read_manifest(folder).origin;
    found.time = origin.time;
    found.snapshot.about = describe(origin);
  } catch (const snapshot::Refusal& refusal) {
    // It may be the newest all the same, and then an older fault must not pass for it.
    if (struct stat status{}; stat(folder.c_str(), &status) == 0) found.time = status.st_mtime;
    found.snapshot.about = refusal.what();
  }
  return found;
}

Choice newest_in(const std::string& path) {
  std::vector<Found> found;
  bool unfinished = false;
  bool closed = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    std::error_code error;
    unfinished |= is_unfinished(entry);
    if (!is_unfinished(entry) && is_snapshot(entry)) found.push_back(look_at(entry));
    closed |=
        !fs::exists(entry.path() / snapshot::kManifestFile, error) && error == std::errc::permission_denied;
  }
  if (found.empty()) {
    refuse(path, unfinished
                     ? "holds only an unfinished snapshot: its process is still writing it, or was killed"
                 : closed ? "holds no snapshot that you may read; a snapshot is open only to its owner"
                          : "holds no snapshot. One is saved when a kernel faults under `cudatrace run "
                            "--snapshot FOLDER`, or with CUDATRACE_SNAPSHOT set");
  }
  std::ranges::sort(found, [](const Found& a, const Found& b) { return a.age() > b.age(); });
  Choice choice{found.front().snapshot.folder};
  for (std::size_t i = 1; i < found.size(); ++i) choice.others.push_back(found[i].snapshot);
  return choice;
}

}  // namespace

Choice choose_snapshot(const std::string& path) {
  try {
    if (!fs::exists(path)) refuse(path, "does not exist");
    if (fs::is_directory(path)) return is_snapshot(path) ? Choice{path} : newest_in(path);
    if (std::ranges::count(kFiles, file_name(path)) != 0) return {folder_of(path)};
    refuse(path, "is a file, and a snapshot is a folder; if it is an archive, unpack it first");
  } catch (const fs::filesystem_error& error) {
    refuse(path, "cannot be read: " + error.code().message());
  }
}

}  // namespace cudatrace::replay
