// What only the unpacked code shows: its kernels, its toolkit, and damage behind sound headers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/code.h"
#include "image/source.h"

namespace cudatrace::image {

// Nothing if it is damaged, too large, or of a kind that cannot be unpacked.
std::optional<std::string> unpack_code(const Source& source, const Code& code);

// Unpacks a code and adds what it finds to the description.
void examine(const Source& source, Code& code);

// The mangled names of an image's kernels. Nothing if none of its codes can be read.
std::optional<std::vector<std::string>> kernel_names(const Source& source, const Image& image);
// Likewise, of its __device__ and __constant__ variables; empty if none can be read.
std::vector<std::string> variable_names(const Source& source, const Image& image);

// Whether an image certainly has no kernels. nvcc adds such a link stub to every program, with one
// cubin and no PTX, so it says nothing about where the program runs.
bool is_empty(const Source& source, const Image& image);

// The bytes that kernel_names() and is_empty() would unpack.
std::uint64_t listing_cost(const Image& image);

}  // namespace cudatrace::image
