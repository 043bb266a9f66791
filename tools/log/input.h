// Reads a file that may be gzipped.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace cudatrace::tools {

class Input {
 public:
  // If it cannot be opened, errno says why.
  explicit Input(const std::string& path);
  explicit operator bool() const { return file_ != nullptr; }

  // Before anything else is read. Returns whether there were so many bytes.
  bool read_start(void* into, std::size_t count);

  // The next bytes, which stay to be read; fewer at the end.
  std::string_view peek(std::size_t count);
  void skip(std::size_t count);

  // The next line that is not empty, valid until the next call. A line also ends at CR, and at the zero bytes
  // that a crash or a log rotation leaves. One of over `longest` bytes ends the file, as damage.
  std::optional<std::string_view> line(std::size_t longest);
  // Whether the file ended in the middle of that line.
  bool is_mid_line() const { return is_mid_line_; }
  bool is_damaged() const { return is_damaged_; }

 private:
  bool read_more(std::size_t count);
  void mark_line_ends();

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  std::size_t start_ = 0;   // of what is unread in the buffer
  std::size_t marked_ = 0;  // up to here, every line ends in LF
  bool is_mid_line_ = false;
  bool is_damaged_ = false;
};

}  // namespace cudatrace::tools
