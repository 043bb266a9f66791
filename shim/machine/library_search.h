// Follows the dynamic loader's search for a library, without loading anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/elf.h"

namespace cudatrace::machine {

// The steps of the search, in the loader's order.
enum class SearchStep { named_by_path, rpath, library_path, runpath, cache, system_folder };

struct FoundLibrary {
  std::string path;
  std::string through;  // the path entry that led there, such as "/opt/lib in LD_LIBRARY_PATH"
  SearchStep step = SearchStep::named_by_path;
  std::string source;  // what lists the entry: the variable, a library, or a file of ld.so.conf.d
};

// What the search depends on, besides the file that asks.
struct LibrarySearch {
  std::string library_path;  // LD_LIBRARY_PATH as the process started with it
  std::string executable;    // its RPATH serves every library that has no RUNPATH
  std::string root;          // holds etc/ and the system folders; empty for this machine's own

  static LibrarySearch of_this_process();

  // Every file that the search would come to, the one that wins first. `name` may be a shell pattern.
  std::vector<FoundLibrary> find_all(const std::string& name, const std::string& requester) const;
  // How the file at `path` was reached when `requester` asked for it.
  FoundLibrary trace(const std::string& path, const std::string& requester) const;
};

// Where `requester`, an executable or a library, would find `name`.
std::optional<FoundLibrary> find_library(const std::string& name, const std::string& requester);

// Empty for a file that cannot be read.
image::DynamicInfo dynamic_info(const std::string& path);

// How to make the search pass a file by, as a clause: "remove /opt/lib from LD_LIBRARY_PATH".
std::string how_to_avoid(const FoundLibrary& library);

}  // namespace cudatrace::machine
