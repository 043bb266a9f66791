#include "image/source.h"

#include <algorithm>
#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

namespace cudatrace::image {
namespace {

std::size_t read_at(int descriptor, std::uint64_t offset, void* out, std::size_t count) {
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(descriptor, static_cast<char*>(out) + done, count - done, static_cast<off_t>(offset + done)));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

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

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
FileSource::FileSource(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) {
    error_ = errno;
  } else if (!S_ISREG(status.st_mode)) {
    error_ = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
  } else {
    size_ = status.st_size;
  }
}

FileSource::~FileSource() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::size_t FileSource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  return read_at(descriptor_, offset, out, available(*this, offset, count));
}

std::size_t MemorySource::copy(std::uint64_t offset, void* out, std::size_t count) const {
  count = available(*this, offset, count);
  if (count == 0) return 0;
  const iovec local{out, count};
  const iovec remote{reinterpret_cast<void*>(address_ + offset), count};
  const ssize_t got = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  if (got >= 0) return got;
  if (errno == EFAULT) return 0;
  // Some container runtimes refuse that call.
  const FileSource memory("/proc/self/mem");
  return read_at(memory.descriptor(), address_ + offset, out, count);
}

}  // namespace cudatrace::image
