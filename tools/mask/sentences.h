// Running text: the traced program's, of which only plain words are kept, and cudatrace's own.
#pragma once

#include <string>
#include <string_view>

#include "mask/names.h"

namespace cudatrace::tools::mask {

// The program's text, such as an exception's, keeps its plain words, numbers and masked paths.
std::string message(std::string_view text, const Names& names);
// Our own advice, in which only paths and names come from the program.
std::string advice(std::string_view text, const Names& names);
// Our own account of what happened, which may also hold the program's text in double quotes.
std::string account(std::string_view text, const Names& names);

}  // namespace cudatrace::tools::mask
