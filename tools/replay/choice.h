// From the path that the user gave to one snapshot.
#pragma once

#include <string>
#include <vector>

namespace cudatrace::replay {

struct Choice {
  struct Other {
    std::string folder;
    std::string about;  // who wrote it and when, or what is wrong with it
  };

  std::string folder;
  std::vector<Other> others;  // newest first
};

// The path is a snapshot, one of its files, or a folder of snapshots, of which the newest is chosen.
// Throws BadInput.
Choice choose_snapshot(const std::string& path);

}  // namespace cudatrace::replay
