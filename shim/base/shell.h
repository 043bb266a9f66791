// Words for a command line that a user may paste into a shell.
#pragma once

#include <string>
#include <string_view>

namespace cudatrace {

// In single quotes, unless no shell would make anything of it. The characters of `also_plain` draw none.
std::string shell_quoted(std::string_view word, std::string_view also_plain = {});

}  // namespace cudatrace
