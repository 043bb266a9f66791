// The manifest: a snapshot as JSON, without its code and its memory, which the two other files hold.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "snapshot/snapshot.h"

namespace cudatrace::snapshot {

constexpr const char* kManifestFile = "manifest.zst";
constexpr const char* kCodeFile = "code.zst";
constexpr const char* kMemoryFile = "memory.zst";
// In the name of a folder that is still being written, or whose writer was killed.
constexpr std::string_view kUnfinished = ".unfinished-";

// Ties a file to its manifest, and shows at once that it was cut short.
struct Seal {
  std::uint64_t bytes = 0;
  std::uint32_t checksum = 0;  // zstd's, with which the file ends
};

// What the manifest says of the other files.
struct Contents {
  std::vector<std::uint64_t> parts;  // the sizes of parts_of()
  Seal code;
  Seal memory;
};

// What the file of code holds, in its order.
std::vector<std::string*> parts_of(Snapshot& snapshot);

std::string encode_manifest(Snapshot& snapshot, Contents& contents);
// Leaves the parts empty. Throws a Refusal.
void decode_manifest(std::string_view text, Snapshot& snapshot, Contents& contents);

}  // namespace cudatrace::snapshot
