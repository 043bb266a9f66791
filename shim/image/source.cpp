#include "image/source.h"

#include <algorithm>

#include "base/memory.h"

namespace cudatrace::image {
namespace {

std::size_t available(const Source& source, std::uint64_t offset, std::size_t count) {
  return offset >= source.size() ? 0 : std::min<std::uint64_t>(count, source.size() - offset);
}

}  // namespace

std::string Source::read(std::uint64_t offset, std::size_t count) const {
  std::string bytes(available(*this, offset, count), '\0');
  bytes.resize(copy(offset, bytes.data(), bytes.size()));
  return bytes;
}

std::size_t BufferSource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  return offset >= bytes_.size() ? 0 : bytes_.copy(static_cast<char*>(out), count, offset);
}

std::size_t WindowSource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  return whole_.copy(offset_ + offset, out, available(*this, offset, count));
}

std::size_t FileSource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  return file_.copy(offset, out, available(*this, offset, count));
}

std::size_t MemorySource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  return read_memory(address_ + offset, out, available(*this, offset, count));
}

}  // namespace cudatrace::image
