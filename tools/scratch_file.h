// A file without a name, so that an interrupted command leaves nothing behind. Children inherit it.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"

namespace cudatrace::tools {

// Throws std::system_error.
class ScratchFile {
 public:
  // Without a folder it lies in memory, which also works where no folder can be written.
  explicit ScratchFile(const std::string& folder = "") : descriptor_(create(folder)) {
    if (!descriptor_) throw std::system_error(errno, std::generic_category(), "cannot make a scratch file");
  }

  int descriptor() const { return descriptor_.get(); }
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor()); }
  std::string contents() const { return read_file(path(), SIZE_MAX); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor(), bytes.data(), bytes.size());
      if (written < 0) throw std::system_error(errno, std::generic_category(), "cannot write a scratch file");
      bytes.remove_prefix(written);
    }
  }

 private:
  static int create(const std::string& folder) {
    if (folder.empty()) return memfd_create("cudatrace", 0);
    std::string name = folder + "/cudatrace-XXXXXX";
    const int descriptor = mkstemp(name.data());
    if (descriptor >= 0) unlink(name.c_str());
    return descriptor;
  }

  Descriptor descriptor_;
};

}  // namespace cudatrace::tools
