// PTX: assembly text that the driver compiles for the GPU at hand.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/code.h"
#include "image/source.h"

namespace cudatrace::image {

// Reads the opening directives. Nothing unless the first of them is `.version`.
std::optional<Code> read_ptx(const Source& source);
// What shows that a whole text was cut short, or an empty string. This is not a parser.
std::string ptx_damage(Bytes text);
// Mangled.
std::vector<std::string> ptx_kernels(Bytes text);
std::vector<std::string> ptx_variables(Bytes text);

}  // namespace cudatrace::image
