// Cubins: ELF files of machine code for one GPU architecture.
#pragma once

#include <string>
#include <vector>

#include "image/code.h"
#include "image/elf.h"

namespace cudatrace::image {

// Describes a cubin that fills the source, with any damage to its header or its section table.
Code read_cubin(const Source& source);
// Adds the toolkit and any damage that the ELF header alone shows to a code that a fatbin describes.
void check_cubin_header(const Source& source, Code& code);
bool is_kernel_symbol(const Symbol& symbol);
// Mangled.
std::vector<std::string> cubin_kernels(Bytes cubin);
std::vector<std::string> cubin_variables(Bytes cubin);

}  // namespace cudatrace::image
