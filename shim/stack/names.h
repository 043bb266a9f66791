// The part of name handling that only this layer needs; the rest is declared in stack.h.
#pragma once

#include <string_view>

namespace cudatrace::stack {

// "void ns::f<int>(long)" gives "ns::f<int>(long)".
std::string_view without_return_type(std::string_view demangled);

}  // namespace cudatrace::stack
