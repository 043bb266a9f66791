#include "machine/system_files.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

namespace cudatrace::machine {

std::string read_line(const std::string& path) {
  const std::string text = read_file(path);
  return std::string(trim(std::string_view(text).substr(0, text.find('\n'))));
}

std::vector<std::string> matching_paths(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  // Sorted here, because glob's order depends on the traced program's locale.
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  std::sort(paths.begin(), paths.end());
  return paths;
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::uint64_t size_of_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

std::string resolved_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

}  // namespace cudatrace::machine
