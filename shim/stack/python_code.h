// Reads CPython's code objects, and tells when one is freed.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "stack/memory.h"
#include "stack/python_interpreter.h"

namespace cudatrace::stack {

struct CodePlace {
  std::string file;  // the bytes that the file system knows it by
  std::string name;
  int line = 0;  // 0 if the instruction has none
};

// Where a frame with this code and position is. Nothing if `code` is no code object.
std::optional<CodePlace> read_code(const PythonLayout& layout, Reader reader, Address code, Address position);

// A stack is recognised by the addresses of its code objects, and CPython reuses those at once. Nothing
// in a code object tells it from the last at its address, so this wraps the deallocator of their type.
// That is cudatrace's only change to the interpreter.
//
// Returns a number that changes when the object at `code` is freed, or 0 if it cannot be watched.
std::uint32_t watch_code(const PythonLayout& layout, Reader reader, Address code);
// Counts the watched code objects that were freed.
alignas(64) constinit inline std::atomic<std::uint64_t> freed_code_count = 0;

}  // namespace cudatrace::stack
