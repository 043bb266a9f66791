// Device code, as its headers describe it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "image/releases.h"
#include "image/target.h"

namespace cudatrace::image {

enum class Kind : std::uint8_t { cubin, ptx, lto, unknown };
enum class Compression : std::uint8_t { none, lz4, zstd, unknown };

// One compilation of some kernels, for one target.
struct Code {
  Kind kind = Kind::unknown;
  Compression compression = Compression::none;
  bool has_unknown_flags = false;
  Target target;
  PtxVersion ptx;
  int toolkit = 0;        // the release that built it (12040); 0 if unknown
  int toolkit_major = 0;  // known more often than the release
  std::uint64_t offset = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;  // once unpacked
  // nvcc --concat compresses several codes as one. This is then a part of what the stored bytes unpack to.
  std::uint64_t part_offset = 0;
  std::uint64_t whole_size = 0;  // 0 for a code that is stored alone
  std::string damage;            // what is wrong with it, as a clause; empty if nothing is known to be

  bool concatenated() const { return whole_size != 0; }
  std::uint64_t size_to_unpack() const { return concatenated() ? whole_size : size; }

  void set_toolkit(int version) {
    toolkit = version;
    toolkit_major = version / 1000;
  }
};

// What one load call takes: the same kernels for several targets, of which the driver picks one.
// A cubin or PTX text on its own is an image with one code.
struct Image {
  std::vector<Code> codes;
  bool prelink = false;           // input of the device linker (-rdc), which is not loaded by itself
  std::string damage;             // of the container; `codes` holds what came before it
  bool damage_is_around = false;  // it is to the file that holds device code, which the driver never sees
};

// "sm_90a" for a cubin, "compute_90" for PTX, "lto_90".
inline std::string target_name(Kind kind, Target target) {
  constexpr const char* kPrefixes[] = {"sm_", "compute_", "lto_", "unknown_"};
  return kPrefixes[static_cast<int>(kind)] + format_target(target);
}
inline std::string target_name(const Code& code) { return target_name(code.kind, code.target); }

}  // namespace cudatrace::image
