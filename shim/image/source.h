// Bytes that are read a piece at a time: from a file, from a buffer, or from memory that may not be there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/files.h"
#include "image/bytes.h"

namespace cudatrace::image {

class Source {
 public:
  virtual ~Source() = default;

  virtual std::uint64_t size() const = 0;
  // Copies up to `count` bytes and returns how many there were.
  virtual std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const = 0;

  // Shorter than `count` where the source ends first.
  std::string read(std::uint64_t offset, std::size_t count) const;

  template <typename T>
  std::optional<T> value(std::uint64_t offset) const {
    T result;
    if (copy(offset, &result, sizeof result) != sizeof result) return std::nullopt;
    return result;
  }
};

class BufferSource final : public Source {
 public:
  explicit BufferSource(Bytes bytes) : bytes_(bytes) {}

  std::uint64_t size() const override { return bytes_.size(); }
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const override;

 private:
  Bytes bytes_;
};

// A part of another source.
class WindowSource final : public Source {
 public:
  WindowSource(const Source& whole, std::uint64_t offset, std::uint64_t size)
      : whole_(whole), offset_(offset), size_(fits(offset, size, whole.size()) ? size : 0) {}

  std::uint64_t size() const override { return size_; }
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const override;

 private:
  const Source& whole_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

// Walking a mapping instead would make some 64 KiB resident for each header: most of a library.
class FileSource final : public Source {
 public:
  explicit FileSource(const std::string& path) : file_(path) {}

  int error() const { return file_.error(); }
  std::uint64_t size() const override { return file_.size(); }
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const override;

 private:
  InputFile file_;
};

// This process's memory from an address on, with no known end. A page that is missing ends a read.
class MemorySource final : public Source {
 public:
  explicit MemorySource(std::uintptr_t address) : address_(address) {}

  std::uint64_t size() const override { return UINTPTR_MAX - address_; }
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const override;

 private:
  std::uintptr_t address_;
};

}  // namespace cudatrace::image
