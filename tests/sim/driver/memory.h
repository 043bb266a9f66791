// The memory that simulated GPUs can reach. Device memory is host memory that is only paid for when used.
#pragma once

#include "queue.h"

namespace sim {

// Whether a kernel of this context may touch the range.
bool is_mapped(const Context& context, CUdeviceptr address, size_t bytes);
// The fault that a kernel would cause by touching a 32-bit word, or success.
CUresult check_word(const Context& context, CUdeviceptr address);
CUresult write_word(const Context& context, CUdeviceptr address, std::uint32_t value);
std::uint32_t read_word(CUdeviceptr address);
// Whether the address is in the range that the driver allocates from, allocated or not.
bool is_driver_address(CUdeviceptr address);
CUdeviceptr allocate_variable(size_t bytes);
// Whether it is in a range from cuMemAddressReserve.
bool is_reserved(CUdeviceptr address);
bool is_on_a_gpu(CUdeviceptr address, size_t bytes);
void free_memory_of(const Context& context);

}  // namespace sim
