// What capture needs from the dynamic loader. It reads the loaded images rather than call dlsym, which
// would clear the program's dlerror and cannot see a library that was opened with RTLD_LOCAL.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/loaded.h"
#include "base/no_fork.h"
#include "stack/memory.h"

namespace cudatrace::stack {

// A loaded file. It must stay loaded while this is used, as it does if it has a frame on our stack.
class LoadedImage {
 public:
  explicit LoadedImage(LoadedFile file) : file_(std::move(file)) {}
  static std::optional<LoadedImage> at(Address address);
  // No file is unloaded meanwhile.
  static void for_each(const std::function<void(const LoadedImage&)>& visit);

  Range extent() const { return {file_.begin, file_.end}; }
  Address bias() const { return file_.bias; }
  bool is_executable() const { return file_.is_executable; }
  // Absolute, since the program may change folders before a report.
  std::string path() const;
  const std::string& loaded_as() const { return file_.path; }
  std::string build_id() const;
  // Where an exported symbol is; empty if the file does not define it.
  Range symbol(std::string_view name) const;
  // The symbols that it needs from other files, of those that begin so.
  std::vector<std::string_view> imports(std::string_view prefix) const;

 private:
  Address end_of_imports() const;

  LoadedFile file_;
};

// Says that the frame at this place calls a static cudart, and so is not one of that cudart's.
void note_runtime_call(const std::string& module, std::uint64_t offset);

}  // namespace cudatrace::stack
