// CUDA releases: the PTX version that each writes, and the Linux driver that came with it.
#pragma once

#include <compare>
#include <span>
#include <string>

namespace cudatrace::image {

struct PtxVersion {
  int major = 0;
  int minor = 0;

  bool operator==(const PtxVersion&) const = default;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the implied 0 for a pointer
  std::strong_ordering operator<=>(const PtxVersion&) const = default;
};

struct Release {
  int version;  // as cuDriverGetVersion gives it: 12040
  PtxVersion ptx;
  int driver_branch;  // 550
};

// Oldest first.
std::span<const Release> releases();
// The newest known release that is not later than `version`. Null before the oldest.
const Release* release_at(int version);
// The first release that knows this PTX version. Null if no known release does.
const Release* release_for(PtxVersion ptx);

// "8.4".
std::string format_ptx_version(PtxVersion ptx);
// "driver 550 (CUDA 12.4)", or "a driver for CUDA 14.0" where the branch is not known.
std::string describe_driver(int version);

}  // namespace cudatrace::image
