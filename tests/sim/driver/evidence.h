// What the simulated libcuda sends to the kernel driver and prints, which is what cudatrace overhears.
// All of it is called under the driver's lock.
#pragma once

#include <optional>

#include "behaviour.h"

namespace sim {

void open_debugger(const Context& context);
void close_debugger(const Context& context);
// `alone`: the range has no other mapping, and is freed with this one.
void map_memory(CUdevice device, CUdeviceptr address, size_t bytes, bool alone = true);
void unmap_memory(CUdeviceptr address);

// By the GPU's own numbers.
enum class AccessKind { read = 0, write = 1, atomic = 4 };
struct Access {
  CUdeviceptr address = 0;
  AccessKind kind = AccessKind::read;
};
// What a kernel's twin did last.
std::optional<Access>& last_access();
// Leaves the records of a kernel's fault, if it is one that has any. `cubin` holds the kernel, or is null.
void record_fault(const Context& context, CUresult fault, const Behaviour& kernel, const char* cubin);

// Prints it for the first thread of the first block, and returns its error.
CUresult fail_assertion(const char* file, unsigned line, const char* function, const char* text);

}  // namespace sim
