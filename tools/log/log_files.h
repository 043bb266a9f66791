// Finds the logs among the files that a user gives, by their content: people rename, gzip, split and copy
// them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudatrace::tools {

enum class FileKind {
  log,
  flight,
  result,  // a report or a timeline of ours
  empty,
  unreadable,  // it may be a log
  foreign,
};

struct FoundFile {
  std::string path;
  FileKind kind = FileKind::foreign;
  std::string problem;        // why it is unreadable
  bool was_named = false;     // and not only its folder
  std::string process;        // of a flight file, or of the record that a log starts with; may be empty
  std::uint64_t time_ns = 0;  // of that record
};

// Reads only the start of a regular file, and nothing of a pipe.
FoundFile examine(const std::string& path);

// The files that the paths name, with the pieces of a log in order. A folder stands for all below it. Throws
// BadInput for a path that cannot be read.
std::vector<FoundFile> find_files(const std::vector<std::string>& paths);

}  // namespace cudatrace::tools
