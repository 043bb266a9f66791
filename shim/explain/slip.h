// Names that differ only by mistake.
#pragma once

#include <string_view>

namespace cudatrace::explain {

// Whether these are one name, perhaps misspelt.
bool is_slip(std::string_view asked, std::string_view real);

}  // namespace cudatrace::explain
