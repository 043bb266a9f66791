// What a kernel's code tells: where an instruction lies in it, and what the kernel needs and may do.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "evidence/driver_readings.h"
#include "explain/readings.h"
#include "image/cubin_code.h"
#include "state/modules.h"

namespace cudatrace::evidence {

// The demangled name of a function in a cubin.
std::string readable_name(std::string_view symbol);

// For an offset in the section that holds the function `outer`. `file` is where the cubin came from.
explain::CodePlace place_in(const image::CubinCode& cubin, std::uint32_t outer, std::uint64_t offset,
                            const std::string& file = {});

// One answer for each candidate, in their order. A candidate may be null, or listed twice. Candidates that
// share the code at that address all get `yes`. `device` is the ordinal of the GPU that faulted.
std::vector<explain::CodePlace> place_instruction(std::uint64_t instruction, GpuMemory& memory,
                                                  std::span<const state::Kernel* const> candidates,
                                                  int device);

explain::KernelFacts kernel_facts(const state::Kernel& kernel, int device);

}  // namespace cudatrace::evidence
