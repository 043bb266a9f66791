// Finds the device code in a file of any kind, or behind the pointer that a load call is given.
#pragma once

#include <string>
#include <vector>

#include "image/fatbin.h"

namespace cudatrace::image {

enum class Format { other, elf, archive, fatbin, cubin, ptx };

// Judging by the first bytes.
Format format_of(const Source& source);

// Visits a file's images, the loadable ones of an ELF file before its pre-link ones. Damage to the file
// itself comes as an image without codes.
void for_each_image(const Source& source, const ImageVisitor& visit);
std::vector<Image> read_images(const Source& source);

// A fatbin, a cubin or PTX text in this process's memory, or the wrapper that nvcc puts around a fatbin.
// The first image is the one to load; any others are the pre-link images that it was linked from.
std::vector<Image> read_images_at(const void* address);
// Where the fatbin behind such a wrapper is. Any other address is returned as it is.
std::uintptr_t unwrap(const void* address);

}  // namespace cudatrace::image
