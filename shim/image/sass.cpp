#include "image/sass.h"

#include <array>

namespace cudatrace::image {
namespace {

// The three bits above these tell the kinds of operand.
constexpr std::uint64_t kOperation = 0x1ff;
constexpr std::uint64_t kOpcode = 0xfff;
constexpr std::uint64_t kCallRelative = 0x944;
constexpr std::uint64_t kCallRelativeRegister = 0x344;

constexpr auto kAccesses = std::to_array<std::pair<std::uint64_t, MemoryAccess>>({
    {0x180, {Space::generic, true, false}},  // LD
    {0x181, {Space::global, true, false}},   // LDG
    {0x183, {Space::local, true, false}},    // LDL
    {0x184, {Space::shared, true, false}},   // LDS
    {0x185, {Space::generic, false, true}},  // ST
    {0x186, {Space::global, false, true}},   // STG
    {0x187, {Space::local, false, true}},    // STL
    {0x188, {Space::shared, false, true}},   // STS
    {0x18a, {Space::generic, true, true}},   // ATOM
    {0x18c, {Space::shared, true, true}},    // ATOMS
    {0x18e, {Space::global, true, true}},    // RED
    {0x1a8, {Space::global, true, true}},    // ATOMG
});

}  // namespace

Instruction::Instruction(Bytes code, int capability)
    : word_(capability >= kFirstKnownMachineCode ? value_at<std::uint64_t>(code, 0).value_or(0) : 0),
      capability_(capability) {}

std::optional<MemoryAccess> Instruction::access() const {
  for (const auto& [operation, access] : kAccesses) {
    if (operation == (word_ & kOperation)) return access;
  }
  return std::nullopt;
}

std::optional<std::int64_t> Instruction::call_distance() const {
  if ((word_ & kOpcode) != kCallRelative) return std::nullopt;
  const std::int64_t upper = static_cast<std::int32_t>(word_ >> 32);
  if (capability_ < 90) return upper;
  // In steps of four bytes, of which the low eight bits lie apart.
  return ((upper >> 2) * 256 + static_cast<std::int64_t>(word_ >> 16 & 0xff)) * 4;
}

bool Instruction::calls_through_register() const { return (word_ & kOpcode) == kCallRelativeRegister; }

}  // namespace cudatrace::image
