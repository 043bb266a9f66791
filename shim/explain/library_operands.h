// The matrices and vectors among the arguments of a call of cuBLAS or cuSOLVER.
#pragma once

#include "explain/evidence.h"

namespace cudatrace::explain {

// As it is stored, by columns. A vector is one row, and its increment is its leading dimension.
struct Operand {
  const LibraryArgument* pointer;
  const LibraryArgument* leading;
  const LibraryArgument* rows;  // null for a vector
  const LibraryArgument* columns;
  const LibraryArgument* choice;  // what decides which size is its rows, if anything does
};
std::vector<Operand> operands_of(const LibraryCall& call);

// Whether it points to one number, which the pointer mode puts on the host or on the GPU.
bool is_scalar(const LibraryArgument& argument);
// Of what a pointer leads to; 0 if unknown.
std::uint64_t element_bytes(const LibraryCall& call, const LibraryArgument& pointer);
// From its first element to the end of its last, over all of a strided batch; 0 if unknown.
std::uint64_t extent_of(const LibraryCall& call, const Operand& operand);

// "lda=8".
std::string with_value(const LibraryArgument& argument);
// "cublasSscal(handle=0x10, n=8, …)".
std::string with_arguments(const LibraryCall& call);

}  // namespace cudatrace::explain
