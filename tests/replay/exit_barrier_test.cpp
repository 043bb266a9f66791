// On cubins from the real nvcc, each exit becomes a branch to the barrier, and nothing else changes.
#include "replay/exit_barrier.h"

#include <gmock/gmock.h>

#include "image/cubin_code.h"
#include "image/sass.h"

namespace cudatrace::replay {
namespace {

using image::kInstructionBytes;

constexpr unsigned kExit = 0x94d;
constexpr unsigned kBranch = 0x947;
constexpr unsigned kNop = 0x918;
constexpr unsigned kMemoryBarrier = 0x992;

unsigned opcode_at(const std::string& cubin, std::size_t at) {
  return image::value_at<std::uint16_t>(cubin, at).value_or(0) & 0xfff;
}

// A call is written like a branch, and has a reader of its own.
std::size_t target_of(const std::string& cubin, std::size_t at, int capability) {
  std::string call = cubin.substr(at, kInstructionBytes);
  call[0] = 0x44;
  return at + kInstructionBytes + image::Instruction(call, capability).call_distance().value_or(0);
}

TEST(ExitBarrier, EachExitLeadsToIt) {
  for (const int capability : {80, 90}) {
    const std::string before = read_file(std::string(CUBINS "/") + std::to_string(capability) + ".cubin");
    for (const char* kernel : {"gather", "through_shared", "asserting"}) {
      std::string after = before;
      ASSERT_TRUE(add_exit_barrier(after, kernel));
      const auto parsed = image::CubinCode::parse(before);
      ASSERT_TRUE(parsed);
      const image::Bytes code = parsed->code_of(parsed->find_function(kernel).value_or(0));
      const std::size_t start = code.data() - before.data();
      int exits = 0;
      for (std::size_t at = start; at < start + code.size(); at += kInstructionBytes) {
        if (opcode_at(before, at) != kExit) continue;
        ++exits;
        EXPECT_EQ(opcode_at(after, at), kBranch);
        EXPECT_EQ(after[at + 1], before[at + 1]) << "the predicate";
        const std::size_t target = target_of(after, at, capability);
        EXPECT_EQ(opcode_at(before, target), kNop);
        EXPECT_EQ(opcode_at(after, target), kMemoryBarrier);
      }
      EXPECT_GT(exits, 0);
      for (std::size_t at = 0; at < before.size(); ++at) {
        const unsigned opcode = opcode_at(before, at / kInstructionBytes * kInstructionBytes);
        ASSERT_TRUE(after[at] == before[at] ||
                    (at - start < code.size() && (opcode == kExit || opcode == kNop)));
      }
      EXPECT_FALSE(add_exit_barrier(after, kernel)) << "its code no longer ends in a branch to itself";
    }
  }
}

TEST(ExitBarrier, LeavesAloneWhatItDoesNotKnow) {
  std::string cubin = read_file(CUBINS "/90.cubin");
  EXPECT_FALSE(add_exit_barrier(cubin, "absent"));
  EXPECT_FALSE(add_exit_barrier(cubin.erase(100), "gather"));
}

}  // namespace
}  // namespace cudatrace::replay
