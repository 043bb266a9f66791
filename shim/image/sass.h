// The little that is read from machine code. NVIDIA does not document it: the numbers are from comparing
// cubins with their disassembly, for sm_70 and later. Of older code nothing is known.
#pragma once

#include <cstdint>
#include <optional>

#include "image/bytes.h"

namespace cudatrace::image {

constexpr std::size_t kInstructionBytes = 16;
constexpr int kFirstKnownMachineCode = 70;

enum class Space : std::uint8_t { generic, global, shared, local };

struct MemoryAccess {
  Space space = Space::generic;
  bool reads = false;
  bool writes = false;
};

class Instruction {
 public:
  // The one that `code` starts with.
  Instruction(Bytes code, int capability);

  // For a plain load, store or atomic.
  std::optional<MemoryAccess> access() const;
  // For a call inside its own section: how many bytes the callee lies after the next instruction.
  std::optional<std::int64_t> call_distance() const;
  bool calls_through_register() const;

 private:
  std::uint64_t word_;
  int capability_;
};

}  // namespace cudatrace::image
