// How findings word work, addresses and calls.
#pragma once

#include <span>

#include "explain/cause.h"

namespace cudatrace::explain {

// "4x1x1".
std::string format_dimensions(const Dimensions& size);
// "-1,000".
std::string format_integer(std::int64_t value);
// "grid 4x1x1, block 256x1x1".
std::string describe_shape(const LaunchShape& shape);
bool is_identifier(std::string_view name);
// A function's name without its namespaces, template arguments and parameters.
std::string bare_name(std::string_view demangled);
// The kernel's short name, or what kind of work it is.
std::string name_of(const Work& work);
// "#3 on GPU 0 (NVIDIA H100), default stream, grid 1x1x1, block 64x1x1, from libtorch_cuda.so".
std::string describe_launch(const Work& work);

// "argument 2", "the pointer at byte 8 of argument 1" or "its destination".
std::string name_of(const Work& work, const Pointer& pointer);
// "the 4 KiB tensor made at data.py:31", or "the tensor of at most 4 KiB made at data.py:31".
std::string describe_tensor(const Block& block);
// "the 4 KiB tensor made at data.py:31 (argument 2)", or just the name if it leads to no known tensor.
std::string name_with_tensor(const Work& work, const Pointer& pointer);
// "a device allocation of 4 KiB made at app.cu:12", or the tensor.
std::string describe(const Block& block);
// "256 bytes into a device allocation of 4 KiB made at app.cu:12".
std::string describe(const Placement& where);
// "cudaMalloc failed with cudaErrorInvalidValue (error 1)".
std::string describe_failure(const Failure& failure, const std::string& call);

// "gather read an illegal address".
std::string describe_deed(const Fault& fault, const std::string& subject);
// A cause whose summary is the deed and then `because`, worded for its degree.
Cause because(const Fault& fault, const Work& work, Degree degree, std::string_view because, std::string fix);
// Where the faulting instruction is, or else the launch: "gather.cu:12".
std::string place_to_look(const Candidate& candidate);

// Makes `work` the subject of a finding: its kernel, number, configuration and stacks.
void set_culprit(Finding& finding, const Work& work);
// Lists suspects. The nodes of a replay that have the same kernel and line are listed once.
void set_suspects(Finding& finding, std::span<const Work* const> works);

}  // namespace cudatrace::explain
