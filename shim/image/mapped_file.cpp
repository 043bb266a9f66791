#include "image/mapped_file.h"

#include <cerrno>

#include <sys/mman.h>

#include "base/files.h"

namespace cudatrace::image {

std::optional<MappedFile> MappedFile::open(const std::string& path) {
  const InputFile file(path);
  if (file.error() != 0) {
    errno = file.error();
    return std::nullopt;
  }
  if (file.size() == 0) return MappedFile(Bytes());
  void* address = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) return std::nullopt;
  return MappedFile(Bytes(static_cast<const char*>(address), file.size()));
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace cudatrace::image
