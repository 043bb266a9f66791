#include "state/tensors.h"

#include <gtest/gtest.h>

#include "base/per_process.h"

namespace cudatrace::state {
namespace {

constexpr StackId kFirst{1};
constexpr StackId kSecond{2};
constexpr StackId kFreed{3};
constexpr std::uint64_t kAddress = 0x10000;

class Tensors : public testing::Test {
 protected:
  void TearDown() override { abandon_process_state(); }
};

TEST_F(Tensors, AnAddressKeepsEachOfItsTensorsInTurn) {
  add_tensor({kAddress, 1024, 1000, kFirst});
  const Tick launch = next_tick();
  free_tensor(kAddress, kFreed);
  add_tensor({kAddress, 512, 0, kSecond});

  const std::vector<TensorLife> found = tensors_at(kAddress + 8);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].stack, kFirst);
  EXPECT_EQ(found[0].freed_at, kFreed);
  EXPECT_TRUE(found[0].lives_at(launch));
  EXPECT_FALSE(found[0].lives_at(next_tick()));
  EXPECT_FALSE(found[1].lives_at(launch));
  EXPECT_EQ(tensors_at(kAddress + 1024).size(), 1);
  EXPECT_TRUE(tensors_at(kAddress + 1025).empty());
  EXPECT_TRUE(tensors_at(kAddress - 1).empty());
}

TEST_F(Tensors, OnlyTheLatestFreesAreKept) {
  for (std::uint64_t i = 0; i < 3 * kMostFreedTensors + 5; ++i) {
    add_tensor({kAddress, 512, i});
    free_tensor(kAddress, kFreed);
  }
  const std::vector<TensorLife> kept = all_tensors();
  ASSERT_EQ(kept.size(), kMostFreedTensors);
  EXPECT_EQ(kept.front().requested, 2 * kMostFreedTensors + 5);
  EXPECT_EQ(last_missed_tensor(), 0);
}

TEST_F(Tensors, OneTooManyIsLeftOutAndKnownToBe) {
  for (std::uint64_t i = 0; i <= kMostLiveTensors; ++i) add_tensor({kAddress + 512 * i, 512});
  EXPECT_NE(last_missed_tensor(), 0);
  free_tensor(kAddress + 512 * kMostLiveTensors, kFreed);
  EXPECT_EQ(all_tensors().size(), kMostLiveTensors);
}

}  // namespace
}  // namespace cudatrace::state
