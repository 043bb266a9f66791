// What makes a snapshot sound. The writer and the reader hold it to the same rules.
#pragma once

#include <stdexcept>
#include <string_view>

#include "snapshot/snapshot.h"

namespace cudatrace::snapshot {

// Its text completes "the snapshot …": "is damaged: two mappings overlap". It quotes nothing from the files.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void refuse_as_damaged(std::string_view why);
// `what` is a plural: "launches", "bytes of code".
void refuse_over(std::uint64_t count, std::uint64_t most, std::string_view what);

// Throws a Refusal. After it, no sum of an address and a size can wrap, and each index is valid.
void check(const Snapshot& snapshot);

std::uint64_t saved_bytes(const Snapshot& snapshot);
std::uint64_t mapped_bytes(const Snapshot& snapshot);

}  // namespace cudatrace::snapshot
