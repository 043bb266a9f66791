// NVIDIA does not document machine code. The numbers are from what ptxas 13.0 makes for sm_75 to sm_120.
#include "replay/exit_barrier.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "image/cubin_code.h"
#include "image/sass.h"

namespace cudatrace::replay {
namespace {

struct Code {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

constexpr std::uint64_t kPredicate = 0xf000;  // of `low`; kAlways for none
constexpr std::uint64_t kAlways = 0x7000;
constexpr std::uint64_t kOperands = (std::uint64_t{1} << 41) - 1;  // of `high`; the rest is for the scheduler

constexpr std::uint64_t kNop = 0x7918;
constexpr Code kExit{0x794d, 0x003fde0003800000};
constexpr Code kMemoryBarrier{0x7992, 0x000fec0000005000};        // MEMBAR.SC.VC
constexpr Code kErrorBarrier{0x79ab, 0x003fc00000000000};         // ERRBAR
constexpr Code kClusterErrorBarrier{0x75ab, 0x003fde0000000000};  // CGAERRBAR

bool is_plain_exit(const Code& code) {
  return (code.low & ~kPredicate) == (kExit.low & ~kPredicate) &&
         (code.high & kOperands) == (kExit.high & kOperands);
}

// The low half of a branch, without its predicate, that skips so many instructions.
std::uint64_t branch(std::int64_t skipped, int capability) {
  constexpr std::uint64_t kBranch = 0x947;
  const std::uint64_t bytes = skipped * image::kInstructionBytes;
  if (capability < 90) return kBranch | bytes << 32;
  return kBranch | (bytes >> 2 & 0xff) << 16 | bytes >> 10 << 34;
}

}  // namespace

bool add_exit_barrier(std::string& cubin, const std::string& kernel) {
  const auto parsed = image::CubinCode::parse(cubin);
  const auto function = parsed ? parsed->find_function(kernel) : std::nullopt;
  if (!function || parsed->capability() < image::kFirstKnownMachineCode) return false;
  const int capability = parsed->capability();
  const image::Bytes section = parsed->code_of(*function);
  std::vector<Code> code(section.size() / sizeof(Code));
  if (code.empty()) return false;
  std::memcpy(code.data(), section.data(), code.size() * sizeof(Code));

  std::vector<Code> ending{kMemoryBarrier, kErrorBarrier, kExit};
  if (capability >= 90) ending.insert(ending.end() - 1, kClusterErrorBarrier);
  std::size_t padding = code.size();
  while (padding > 0 && code[padding - 1].low == kNop) --padding;
  // The code ends in a branch to itself, which proves that this is how branches are written.
  if (padding == 0 || code[padding - 1].low != (branch(-1, capability) | kAlways) ||
      code.size() - padding < ending.size())
    return false;

  for (std::size_t at = 0; at < padding; ++at) {
    if (is_plain_exit(code[at]))
      code[at].low =
          branch(static_cast<std::int64_t>(padding - at - 1), capability) | (code[at].low & kPredicate);
  }
  std::ranges::copy(ending, code.begin() + static_cast<std::ptrdiff_t>(padding));
  std::memcpy(&cubin[section.data() - cubin.data()], code.data(), code.size() * sizeof(Code));
  return true;
}

}  // namespace cudatrace::replay
