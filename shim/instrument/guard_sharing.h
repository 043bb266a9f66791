// Guarded blocks between processes. CUDA's IPC refuses virtual memory, which travels as a file descriptor
// instead. So the handle is one of our own, and leads the importer to a socket that hands the descriptor
// over.
#pragma once

#include "instrument/guard_blocks.h"

namespace cudatrace::instrument::guard {

// These stand in for the driver's calls, and return what it would.
CUresult export_block(const Block& block, CUipcMemHandle& handle);
// Empty if the handle or the address is not the guard's. The importer need not have the guard on.
std::optional<CUresult> open_import(const CUipcMemHandle& handle, CUdeviceptr& address, StackId stack,
                                    const void* caller);
std::optional<CUresult> close_import(CUdeviceptr address, StackId stack);

}  // namespace cudatrace::instrument::guard
