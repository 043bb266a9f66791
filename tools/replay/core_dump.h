// Finds the warp that faulted in one of the driver's GPU core dumps.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/gpu.h"
#include "explain/readings.h"
#include "image/bytes.h"

namespace cudatrace::replay {

constexpr unsigned kWarpThreads = 32;

struct Warp {
  Dimensions block{};
  Dimensions thread{};  // one of its threads
};

struct Crash {
  std::optional<Warp> warp;  // the first in the grid's order; none if all had ended before the GPU stopped
  std::size_t warps = 0;     // that had faulted by then
  bool exact = false;        // the instruction is the one that faulted, not where the warp had got to
  // The instruction, and then the calls that led there. Only the kernel's own module counts.
  std::vector<explain::CodePlace> places;
  bool elsewhere = false;  // the run that left the dump is known to have faulted unlike the plain one
};

// The driver writes the header first and the list of sections last.
bool is_whole_dump(image::Bytes dump);
// Nothing if the bytes are no such dump, or it shows no fault. The kernel's name is mangled.
std::optional<Crash> read_core_dump(image::Bytes dump, std::string_view kernel);

}  // namespace cudatrace::replay
