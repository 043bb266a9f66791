// Writes a snapshot. It uses no thread, no signal and no output, and a few MiB of memory.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "snapshot/snapshot.h"

namespace cudatrace::snapshot {

// Fills `into`, of at most 1 MiB, and returns how many bytes it could, from the start.
using ReadMemory = std::function<std::size_t(std::uint64_t address, std::span<std::byte> into)>;
// Called after each piece of memory. Returning false leaves the rest out, as `over_cap`.
using Progress = std::function<bool(std::uint64_t done, std::uint64_t total)>;

struct Written {
  std::string path;                // of the new subfolder
  std::string problem;             // if not empty, nothing was left behind: "No space left on device"
  std::uint64_t saved_bytes = 0;   // of memory
  std::uint64_t stored_bytes = 0;  // of all files
};

// Makes `folder` if need be, and in it the subfolder `name`, or `name-2` and so on if that is taken. Only the
// owner can read it, and it appears whole or not at all. Regions are read in their order. One that reads
// short, or would take over half of the disk's free space, ends there: `snapshot` is changed to match, and
// gets an omission.
Written write(const std::string& folder, const std::string& name, Snapshot& snapshot, const ReadMemory& read,
              const Progress& progress);

}  // namespace cudatrace::snapshot
