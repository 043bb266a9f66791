// The source lines of device code, from a cubin's .debug_line.
//
// libdw does not serve here. Each function's rows start at address 0 and are told apart only by a
// relocation, and NVIDIA's extension for inlined calls numbers the rows of each function on its own.
#pragma once

#include <string>
#include <vector>

#include "image/cubin_code.h"

namespace cudatrace::image {

struct SourceLine {
  std::string function;  // mangled; empty for the function that the others are inlined into
  std::string file;
  int line = 0;
};

// For an offset in the section that holds a function. Innermost first; empty without line information.
std::vector<SourceLine> source_lines(const CubinCode& cubin, std::uint32_t function, std::uint64_t offset);

}  // namespace cudatrace::image
