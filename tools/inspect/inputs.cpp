#include "inputs.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/text.h"
#include "image/source.h"

namespace cudatrace::inspect {
namespace {

namespace fs = std::filesystem;

void visit_file(const std::string& path, bool named, const InputVisitor& visitor) {
  visitor.progress.start_file(path);
  // In a folder the name decides, because data sets and checkpoints are zip files too.
  const bool wheel = named ? image::FileSource(path).read(0, 2) == "PK" : lower_case(path).ends_with(".whl");
  if (wheel) return for_each_member(path, visitor);
  visitor.on_file({.name = path, .path = path, .named = named});
}

void visit_folder(const fs::path& folder, const InputVisitor& visitor) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    entries.push_back(*next);
  }
  if (error) visitor.on_error(folder, error.message());
  // A library comes before the links to it, so that it is listed under its own name.
  const auto order = [&](const fs::directory_entry& entry) {
    return std::pair(entry.is_symlink(error), entry.path().native());
  };
  std::ranges::sort(entries, {}, order);
  for (const fs::directory_entry& entry : entries) {
    // A link to a folder may lead in a circle, or out of what was asked for.
    if (entry.is_directory(error) && !entry.is_symlink(error)) visit_folder(entry.path(), visitor);
    if (entry.is_regular_file(error)) visit_file(entry.path(), false, visitor);
  }
}

}  // namespace

void for_each_input(const std::string& path, const InputVisitor& visitor) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) return visitor.on_error(path, error.message());
  if (fs::is_directory(status)) return visit_folder(path, visitor);
  if (!fs::is_regular_file(status)) return visitor.on_error(path, "not a regular file or a folder");
  visit_file(path, true, visitor);
}

}  // namespace cudatrace::inspect
