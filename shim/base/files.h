// Reads files in a way that cannot harm the traced program: nothing but a regular file is opened, since
// opening a pipe or a device is an event for whoever is at its other end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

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

class InputFile {
 public:
  explicit InputFile(const std::string& path) : descriptor_(open_regular(path)) {}

  // Zero, or the errno that says why this is not a regular file that can be read.
  int error() const { return error_; }
  int descriptor() const { return descriptor_.get(); }
  // Not to be believed of a file that the kernel makes up.
  std::uint64_t size() const { return size_; }
  // Copies up to `count` bytes and returns how many there were.
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const;
  // The first `limit` bytes.
  std::string start(std::size_t limit) const;

 private:
  int open_regular(const std::string& path);

  int error_ = 0;
  std::uint64_t size_ = 0;
  Descriptor descriptor_;
};

// What is missing or unreadable reads as empty. Of this process, read /proc/thread-self: most of /proc/self
// is empty once the main thread has ended.
inline std::string read_file(const std::string& path, std::size_t limit = std::size_t{4} << 20) {
  return InputFile(path).start(limit);
}
// The first line, trimmed.
std::string read_line(const std::string& path);

// The paths that match a shell pattern, sorted.
std::vector<std::string> matching_paths(const std::string& pattern);
bool path_exists(const std::string& path);
// With links resolved, or `path` itself if it does not exist.
std::string resolved_path(const std::string& path);
// What precedes the last slash.
std::string folder_of(std::string_view path);
std::string link_target(const char* path);
std::string executable_path();

}  // namespace cudatrace
