#include "state/ledger.h"

#include <gtest/gtest.h>

namespace cudatrace::state {
namespace {

constexpr StackId kMade{1};
constexpr StackId kFreed{2};
constexpr std::uint64_t kBlock = 0x10000;

// What an empty answer gives, so that a test fails rather than crashes.
Allocation or_none(const std::optional<Allocation>& found) { return found.value_or(Allocation{}); }

// A block with two tensors, the second of which has a part of its own.
class NestedAllocations : public testing::Test {
 protected:
  void SetUp() override {
    add_allocation({kBlock, 0x1000, Memory::managed, 3, this});
    ASSERT_TRUE(add_part(1, kBlock, 0x100, kMade));
    ASSERT_TRUE(add_part(1, kBlock + 0x200, 0x100, kMade));
    ASSERT_TRUE(add_part(2, kBlock + 0x210, 0x10, kMade));
  }
  void TearDown() override { free_allocations_of(this, kFreed); }
};

TEST_F(NestedAllocations, EachDepthAnswersForItself) {
  EXPECT_EQ(or_none(allocation_at_or_below(kBlock + 0x218)).bytes, 0x1000);
  EXPECT_EQ(or_none(allocation_at_or_below(kBlock + 0x218, 1)).address, kBlock + 0x200);
  EXPECT_EQ(or_none(allocation_at_or_below(kBlock + 0x218, 2)).address, kBlock + 0x210);
  EXPECT_EQ(holders(3).at(0).bytes, 0x1000);
  EXPECT_EQ(holders(3, 1).at(0).bytes, 0x200);
}

TEST_F(NestedAllocations, AnOverrunLeavesItsTensorButNotItsBlock) {
  const Allocation tensor = or_none(allocation_at_or_below(kBlock + 0x100, 1));
  EXPECT_EQ(tensor.address, kBlock);
  EXPECT_EQ(tensor.memory, Memory::managed);
  EXPECT_FALSE(tensor.holds(kBlock + 0x100));
  EXPECT_TRUE(or_none(allocation_at_or_below(kBlock + 0x100)).holds(kBlock + 0x100));
}

TEST_F(NestedAllocations, APartNeedsAWhole) {
  EXPECT_FALSE(add_part(1, kBlock + 0x1000, 8, kMade));
  EXPECT_FALSE(add_part(2, kBlock + 0x100, 8, kMade));
  EXPECT_FALSE(add_part(0, kBlock, 8, kMade));
}

TEST_F(NestedAllocations, FreeingATensorLeavesTheBlockAtItsAddress) {
  free_allocations(kBlock, 1, next_tick(), kFreed, 1);
  EXPECT_FALSE(allocation_at_or_below(kBlock, 1));
  EXPECT_EQ(or_none(freed_allocation_at(kBlock, 1)).freed_at, kFreed);
  EXPECT_TRUE(allocation_at_or_below(kBlock));
}

TEST_F(NestedAllocations, PartsGoWithTheirBlock) {
  free_allocations(kBlock, 1, next_tick(), kFreed);
  for (const Depth depth : {0, 1, 2}) {
    EXPECT_FALSE(allocation_at_or_below(kBlock + 0x210, depth));
    EXPECT_EQ(or_none(freed_allocation_at(kBlock + 0x210, depth)).freed_at, kFreed);
    EXPECT_FALSE(or_none(freed_allocation_at(kBlock + 0x210, depth)).ended_with_context);
  }
}

TEST_F(NestedAllocations, PartsGoWithTheirContext) {
  free_allocations_of(this, kFreed);
  EXPECT_TRUE(or_none(freed_allocation_at(kBlock + 0x210, 2)).ended_with_context);
}

}  // namespace
}  // namespace cudatrace::state
