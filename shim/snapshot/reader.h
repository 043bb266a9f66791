// Reads a snapshot, and trusts nothing in it. All of this throws a Refusal.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "image/source.h"
#include "snapshot/manifest.h"
#include "snapshot/rules.h"

namespace cudatrace::snapshot {

// Gets the regions in their order, in pieces that end at their region's end or at a multiple of 4 MiB.
using TakeMemory = std::function<void(std::uint64_t address, std::span<char> piece)>;

// The snapshot in a folder, checked in all but the contents of its memory.
Snapshot read(const std::string& folder);
// Damage may show only after the last piece.
void read_memory(const std::string& folder, const Snapshot& snapshot, const TakeMemory& take);
// The manifest alone, unchecked and without code: enough to tell snapshots apart.
Snapshot read_manifest(const std::string& folder);

// The same for files that are not in a folder.
Snapshot read(const image::Source& manifest, const image::Source& code, const image::Source& memory);
void read_memory(const image::Source& memory, const Snapshot& snapshot, const TakeMemory& take);

}  // namespace cudatrace::snapshot
