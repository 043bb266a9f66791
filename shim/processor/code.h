// Reads and redirects machine code, for the calls of a cudart that is linked statically.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace cudatrace::processor {

using Code = std::span<const std::uint8_t>;
// `at` lies in the instruction; for a call, it is the start.
using Reference = std::function<void(const std::uint8_t* at, std::uintptr_t target)>;

// Of the instruction that `code` begins with; 0 if it is unknown or cut short.
std::size_t instruction_bytes(Code code);
// Whether `function` is a row of known instructions, of which one begins at `at`.
bool begins_instruction(Code function, const std::uint8_t* at);

// These two search the bytes, which is quick, but also finds the middle of other instructions.
void for_each_data_reference(Code code, const Reference& visit);  // by lea or movq
void for_each_direct_call(Code code, const Reference& visit);     // tail calls too

constexpr std::size_t kCallBytes = 5;
// How far a direct call reaches, less a margin.
constexpr std::uintptr_t kCallReach = (1UL << 31) - (1 << 20);
// Changes `copy`, which is to take the place of the call at `at`.
void redirect_call(std::uint8_t* copy, const std::uint8_t* at, const void* target);

constexpr std::size_t kThunkBytes = 32;
// Writes code that does what `stub` does, but names `id`.
void write_thunk(std::uint8_t* at, const void* stub, std::uint32_t id);

}  // namespace cudatrace::processor
