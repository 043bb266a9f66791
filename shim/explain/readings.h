// What the driver and the GPU told of a fault. All of it was seen, and any of it may be missing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.h"

namespace cudatrace::explain {

constexpr std::uint64_t kPageBytes = 4096;

// An access that the GPU's memory management refused.
struct PageFault {
  std::uint64_t page = 0;  // the address, rounded down to kPageBytes
  AccessKind kind = AccessKind::unknown;
  bool read_only = false;  // the page is mapped, but may not be written
};

enum class WarpTrouble {
  other,
  stack,
  bad_instruction_address,
  illegal_instruction,
  out_of_range,
  misaligned,
  address_space,
  page_fault
};

enum class MemorySpace { unknown, global, shared, local };

// An error that a multiprocessor raised. A fault gives either these or pages.
struct WarpError {
  WarpTrouble trouble = WarpTrouble::other;
  std::uint32_t code = 0;         // as the hardware gave it
  std::uint64_t address = 0;      // of the data, or 0
  std::uint64_t instruction = 0;  // its address, or 0
  // From the instruction's opcode. In shared and local memory, `address` is an offset.
  MemorySpace space = MemorySpace::unknown;
  AccessKind kind = AccessKind::unknown;
};

struct Readings {
  std::vector<PageFault> pages;
  std::vector<WarpError> warps;       // one for each instruction and trouble
  std::vector<Assertion> assertions;  // the first few, in the order of their printing
  std::uint64_t assertions_printed = 0;
  std::string lacking;  // what this machine does not give and why, as a clause; empty if it gives all
};

enum class Holds { unknown, yes, no };

// Where an instruction lies in one kernel's code.
struct CodePlace {
  Holds holds = Holds::unknown;
  // The rest is filled in only with `yes`.
  std::string function;                 // demangled: the kernel, or a device function that it calls
  std::optional<std::uint64_t> offset;  // from the start of that function
  std::vector<Frame> frames;            // source lines, innermost first; empty without line information
};

// What a kernel's code says of it, with all that it calls. Empty where that could not be read.
struct KernelFacts {
  std::optional<std::uint64_t> static_shared_bytes;
  std::optional<bool> uses_dynamic_shared;
  std::optional<std::uint64_t> local_bytes;  // for each thread: its stack, as far as that is bounded
  std::optional<bool> unbounded_stack;       // it recurses
  std::optional<bool> calls_malloc;
  std::optional<bool> can_assert;
  std::optional<bool> has_lines;  // it was compiled with line information
};

}  // namespace cudatrace::explain
