// NVIDIA's libraries: which they are, and which release a file is of.
#pragma once

#include <string>
#include <string_view>

#include "stack/libraries.h"

namespace cudatrace::machine {

// "libcudnn_ops" for "/opt/lib/libcudnn_ops.so.9".
std::string_view library_stem(std::string_view path);
// "9" for the same path.
std::string_view library_major(std::string_view path);

// Null unless the file is one of the driver's or the toolkit's libraries, cuDNN and NCCL included.
const libraries::Library* cuda_library(std::string_view path);
inline bool is_cuda_library(std::string_view path) { return cuda_library(path) != nullptr; }

// "12.4.5.8", from the file's full name or from NVIDIA's package that owns it; empty if neither says.
std::string library_release(const std::string& path);
// "libcublas 12.4.5.8 from /opt/lib".
std::string describe_library(const std::string& path);

}  // namespace cudatrace::machine
