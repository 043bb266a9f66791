// What capture needs from the dynamic loader. It reads the loaded images rather than call dlsym, which
// would clear the program's dlerror and cannot see a library that was opened with RTLD_LOCAL.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <link.h>

#include "base/loaded.h"
#include "base/no_fork.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// How many libraries have been unloaded so far.
std::uint64_t unload_count(const NoFork&);

// A loaded file. It must stay loaded while this is used, as it does if it has a frame on our stack.
class LoadedImage {
 public:
  static std::optional<LoadedImage> at(Address address, const NoFork&);

  Range extent() const { return {file_.begin, file_.end}; }
  Address bias() const { return file_.bias; }
  bool is_executable() const { return executable_; }
  // Absolute, since the program may change folders before a report.
  std::string path() const;
  std::string build_id() const;
  // Where an exported symbol is; empty if the file does not define it.
  Range symbol(std::string_view name) const;

 private:
  Address dynamic_table(ElfW(Sxword) tag) const;

  LoadedFile file_;
  const ElfW(Phdr) * segments_ = nullptr;
  std::size_t segment_count_ = 0;
  bool executable_ = false;
};

}  // namespace cudatrace::stack
