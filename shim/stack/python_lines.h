// Decodes CPython's line tables. PyCode_Addr2Line would do, but not for a code object that may be freed.
#pragma once

#include <cstdint>
#include <string_view>

namespace cudatrace::stack {

// The line of the instruction `offset` bytes into the bytecode of CPython 3.`minor`, or 0 if it has none.
int line_at(int minor, std::string_view table, int first_line, std::int64_t offset);

}  // namespace cudatrace::stack
