// NVIDIA's libraries: which they are, and which release a file is of.
#pragma once

#include <string>
#include <string_view>

namespace cudatrace::machine {

struct LibraryKind {
  std::string_view stem;     // "libcublasLt"
  std::string_view symbols;  // how its exported names start; empty if they do not tell it apart
  std::string_view package;  // on PyPI, less the suffix for the CUDA version; empty for the driver's own
};

// "libcudnn_ops" for "/opt/lib/libcudnn_ops.so.9".
std::string_view library_stem(std::string_view path);
// "9" for the same path.
std::string_view library_major(std::string_view path);

// Null for a file, or a symbol, that is not NVIDIA's.
const LibraryKind* kind_of_library(std::string_view path);
const LibraryKind* kind_of_symbol(std::string_view symbol);

// "12.4.5.8", from the file's full name or from NVIDIA's package that owns it; empty if neither says.
std::string library_release(const std::string& path);
// "libcublas 12.4.5.8 from /opt/lib".
std::string describe_library(const std::string& path);

}  // namespace cudatrace::machine
