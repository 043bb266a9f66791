// The values of flags and variables. One is kept only if it is known to be harmless.
#pragma once

#include <string>
#include <string_view>

#include "mask/names.h"

namespace cudatrace::tools::mask {

// Whether a flag or a key says what is computed, and how: the model, the dtype, the device and the like.
bool is_harmless_name(std::string_view name);
// The value of a flag, or of a key in key=value. The name is empty for a word that stands alone.
std::string value(std::string_view name, std::string_view text, const Names& names);
// The value of a variable. Flags and keys do not get paths shown, as these do.
std::string variable(std::string_view name, std::string_view text, const Names& names);
// The value in name=value, where the name may be of either kind.
std::string assigned(std::string_view name, std::string_view text, const Names& names);

}  // namespace cudatrace::tools::mask
