// A file mapped for reading.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "image/bytes.h"

namespace cudatrace::image {

// Holds no descriptor. Moving it leaves the bytes where they are.
class MappedFile {
 public:
  // Nothing, with errno set, unless `path` is a regular file that can be read.
  static std::optional<MappedFile> open(const std::string& path);

  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

 private:
  explicit MappedFile(Bytes bytes) : bytes_(bytes) {}

  Bytes bytes_;
};

}  // namespace cudatrace::image
