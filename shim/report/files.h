// File access that cannot harm the traced program: no descriptor stays open, no signal is raised, and
// no wait is unbounded.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cudatrace::report {

// The mode of a new file that is not masked.
constexpr unsigned kOwnerOnly = 0600;

// Closes a descriptor at the end of its scope, and keeps errno.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// The first `limit` bytes of a regular file.
std::optional<std::string> read_file(const std::string& path, std::size_t limit);

struct Written {
  std::size_t bytes = 0;
  int error = 0;  // an errno value
};
Written append_to_file(const std::string& path, std::string_view text);
// Writes nothing if descriptor 2 may be one of the program's data files.
void write_to_stderr(std::string_view text);

// An absolute path. A relative one counts from where the process started.
std::string from_start_directory(const std::string& path);
std::string link_target(const char* path);
std::string error_text(int error);

}  // namespace cudatrace::report
