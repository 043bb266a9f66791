// How far apart two names are.
#pragma once

#include <string_view>

namespace cudatrace {

// The fewest letters that must be added, removed or replaced.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace cudatrace
