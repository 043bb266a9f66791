// The compatibility rule: whether code can run on a GPU under a driver, and if not, what stops it.
#pragma once

#include <span>
#include <string_view>

#include "image/code.h"

namespace cudatrace::image {

// What the driver's variables do. Each is the name of the variable that asks for it, or empty.
struct JitSettings {
  static JitSettings from_environment();

  std::string_view forced_by;    // cubins are ignored
  std::string_view disabled_by;  // PTX is ignored
};

constexpr int kFirstToolkitWithConcat = 13040;

struct Host {
  int capability = 0;
  int driver = 0;  // 12040; 0 stands for a driver that is new enough
  JitSettings jit;
};

// Best first.
enum class Outcome { native, jit, unknown, none };

// Within one outcome, the nearest miss comes first.
enum class Obstacle {
  nothing,
  // With Outcome::unknown:
  relink,          // only the pre-link PTX fits, which the driver may compile and link
  tegra,           // NVIDIA does not promise that a cubin runs on another Tegra part
  unknown_ptx,     // both the PTX version and the driver are newer than the table of releases
  unknown_target,  // the GPU or the target is not in the table of architectures
  concatenated,    // the driver is older than nvcc --concat, and NVIDIA does not say which ones read that
  unknown_format,
  needs_link,  // LTO IR
  // With Outcome::none:
  damage,
  jit_disabled,
  jit_forced,
  newer_toolkit,  // a cubin of a later major release than the driver
  compression,
  ptx_version,
  target,
};

struct Fit {
  Outcome outcome = Outcome::none;
  Obstacle obstacle = Obstacle::target;
  int needs_driver = 0;        // the lowest driver that would do, where a newer one helps and is known
  const Code* code = nullptr;  // the one that the driver would pick, or the nearest miss
};

Fit judge(const Code& code, const Host& host);
// The best of the image's codes. `relinkable` comes from find_relinkable().
Fit judge(const Image& image, const Host& host, const Code* relinkable = nullptr);
// Pre-link PTX that suits the host. A device-linked image holds only cubins, and may fall back on this.
const Code* find_relinkable(std::span<const Image> images, const Host& host);
// Whether `a` is the better outcome or the nearer miss.
bool is_better(const Fit& a, const Fit& b);

}  // namespace cudatrace::image
