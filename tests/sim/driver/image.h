// Whether an image can be loaded on a GPU. It shares no code with cudatrace's own reader, which it tests.
#pragma once

#include <string>
#include <vector>

#include "device.h"

namespace sim {

// One cubin or one PTX text.
struct Code {
  bool is_ptx = false;
  int target = 0;       // 90
  char suffix = '\0';   // 'a' or 'f'
  int ptx_version = 0;  // 87 for 8.7
  bool needs_zstd = false;
  bool damaged = false;
  bool bare_text = false;       // PTX outside a fatbin
  const char* cubin = nullptr;  // in the program's own image, unless it is compressed
};

// Takes a fatbin or its wrapper, a cubin, or PTX text.
std::vector<Code> read_image(const void* image);
// Fails as the driver would, or takes as long as compiling PTX is set to take.
void load_code(const std::vector<Code>& image, const Device& device);
// Null if no cubin that can be read fits the GPU.
const char* cubin_for(const std::vector<Code>& image, const Device& device);

}  // namespace sim
