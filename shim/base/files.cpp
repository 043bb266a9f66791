#include "base/files.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/text.h"

namespace cudatrace {

Descriptor::~Descriptor() {
  const Guard keep_errno;
  if (number_ >= 0) close(number_);
}

int InputFile::open_regular(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    error_ = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return -1;
  }
  // O_NONBLOCK, in case a named pipe has just taken the file's place.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  error_ = descriptor < 0 ? errno : 0;
  size_ = descriptor < 0 ? 0 : status.st_size;
  return descriptor;
}

std::size_t InputFile::copy(std::uint64_t offset, void* out, std::size_t count) const {
  std::size_t done = 0;
  while (descriptor_ && done < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(descriptor(), static_cast<char*>(out) + done, count - done, static_cast<off_t>(offset + done)));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

std::string InputFile::start(std::size_t limit) const {
  std::string content;
  std::size_t have = 0;
  while (have == content.size() && have < limit) {
    content.resize(std::min(limit, have * 2 + 4096));
    have += copy(have, &content[have], content.size() - have);
  }
  return content.erase(have);
}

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

std::string resolved_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string link_target(const char* path) {
  std::string target(PATH_MAX, '\0');
  return target.erase(std::max<ssize_t>(readlink(path, target.data(), target.size()), 0));
}

std::string executable_path() {
  // Valgrind and emulators put the program in place of themselves only in the first.
  const std::string path = link_target("/proc/self/exe");
  return path.empty() ? link_target("/proc/thread-self/exe") : path;
}

}  // namespace cudatrace
