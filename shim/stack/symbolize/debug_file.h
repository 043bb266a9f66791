// The debug information of one executable or library, read with libdw.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <elfutils/libdwfl.h>

namespace cudatrace::symbolize {

struct Source {
  std::string function;
  std::string file;
  int line = 0;
};

class DebugFile {
 public:
  // Takes the first file with the right build id: from `folders`, the module itself, or /usr/lib/debug.
  DebugFile(const std::string& module, const std::string& build_id, const std::vector<std::string>& folders);

  // Innermost first.
  std::vector<Source> sources_at(std::uint64_t offset, bool search_symbols) const;

 private:
  bool open(const std::string& path, const std::string& build_id);

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, &dwfl_end};
  Dwfl_Module* module_ = nullptr;
};

}  // namespace cudatrace::symbolize
