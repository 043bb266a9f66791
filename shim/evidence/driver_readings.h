// What the kernel driver tells after a fault: its records of the fault, and the contents of GPU memory.
// docs/evidence.md says how. Any thread may ask, with or without a context.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "explain/readings.h"

namespace cudatrace::evidence {

// For the fault that has just been noticed, with this CUDA error. It may wait a moment for the driver's
// thread. Each record is handed out once, so call it once for each fault and keep the result. With
// the ordinal of the GPU that faulted, the records of other GPUs are left for their own faults.
explain::Readings read_fault(int error, std::optional<int> device = std::nullopt);

// Which evidence this machine gives. It can be told only while the process has a context.
struct Abilities {
  bool pages = false;
  bool instructions = false;
  bool memory = false;
  std::string lacking;  // as in Readings
};
Abilities abilities();

struct Range {
  std::uint64_t start = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return start + bytes; }
  bool operator==(const Range&) const = default;
};

// The driver's mapping that holds an address. Small allocations share one, so it may be wider than theirs.
// Empty also for managed and pageable memory, and wherever follows_mappings() is false.
std::optional<Range> mapping_at(std::uint64_t address);
std::vector<Range> all_mappings();  // in the order of their addresses
bool follows_mappings();

// Reads GPU memory, under one fault's budget of bytes and of time spent in reading.
class GpuMemory {
 public:
  GpuMemory();
  GpuMemory(std::uint64_t bytes, std::chrono::steady_clock::duration time)
      : bytes_left_(bytes), time_left_(time) {}

  // Returns how many bytes were read, from the start. It crosses from one mapping into an adjacent one.
  std::size_t read(std::uint64_t address, std::span<std::byte> into);
  // Whether a read was cut short by the budget.
  bool exhausted() const { return exhausted_; }

 private:
  std::uint64_t bytes_left_;
  std::chrono::steady_clock::duration time_left_;
  bool exhausted_ = false;
};

}  // namespace cudatrace::evidence
