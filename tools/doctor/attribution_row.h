// How the preload follows launches on a GPU, as it says itself in a traced program's log.
#pragma once

#include <chrono>

#include "row.h"

namespace cudatrace::doctor {

Row attribution_row(const Gpu& gpu, std::chrono::milliseconds limit);

}  // namespace cudatrace::doctor
