// Fatbins: containers that hold the same kernels for several targets. Only headers are read here.
#pragma once

#include <cstdint>
#include <functional>

#include "image/code.h"
#include "image/source.h"

namespace cudatrace::image {

constexpr std::uint32_t kFatbinMagic = 0xBA55ED50;

// Returns whether to go on.
using ImageVisitor = std::function<bool(Image&&)>;

// The container at `offset`, which must end by `limit`. Sets `next` to where it ends.
Image read_fatbin(const Source& source, std::uint64_t offset, std::uint64_t limit, std::uint64_t& next);
// Visits the containers that follow each other in a range. Returns false if the visitor stopped it.
bool for_each_fatbin(const Source& source, std::uint64_t begin, std::uint64_t end, const ImageVisitor& visit);

}  // namespace cudatrace::image
