#include "evidence/driver_readings.h"

namespace cudatrace::evidence {

explain::Readings read_fault(int /*error*/) { return {.lacking = "the driver was not asked"}; }
std::optional<Range> mapping_at(std::uint64_t /*address*/) { return std::nullopt; }
bool follows_mappings() { return false; }

GpuMemory::GpuMemory() : bytes_left_(0), time_left_() {}
std::size_t GpuMemory::read(std::uint64_t /*address*/, std::span<std::byte> /*into*/) { return 0; }

}  // namespace cudatrace::evidence
