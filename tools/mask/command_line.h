// A command keeps its program, its script, the names of its flags, and the values that values.h lets through.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mask/names.h"

namespace cudatrace::tools::mask {

std::vector<std::string> command(const std::vector<std::string>& words, const Names& names);
// The same for the text after sh -c.
std::string script(std::string_view text, const Names& names);
// Learns the values that a command calls a password or the like, which an exception's text may repeat.
void learn_secrets(const std::vector<std::string>& words, Names& names);

}  // namespace cudatrace::tools::mask
