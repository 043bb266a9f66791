#include "report/tally.h"

#include <gtest/gtest.h>

namespace cudatrace::report {
namespace {

using enum Tally::Verdict;

class TallyTest : public testing::Test {
 protected:
  Tally::Admission admit(FindingId id, Severity severity, const std::string& summary,
                         std::vector<FindingNumber> supersedes = {}) {
    return tally_.admit(
        {.id = id, .severity = severity, .summary = summary, .supersedes = std::move(supersedes)}, true);
  }

  Tally tally_;
};

TEST_F(TallyTest, ARepeatGetsTheFirstOnesNumber) {
  const auto first = admit(FindingId::api_error, Severity::error, "same");
  const auto second = admit(FindingId::api_error, Severity::error, "same");
  EXPECT_EQ(second.verdict, repeat);
  EXPECT_EQ(second.number, first.number);
  EXPECT_EQ(tally_.count(first.number), 2);
  EXPECT_EQ(tally_.count(FindingNumber::none), 0);
  EXPECT_EQ(tally_.count(FindingNumber{2}), 0);
}

TEST_F(TallyTest, WhatWasTakenBackIsWrittenAgain) {
  // More rounds than the quota: an allocator that retries all day must not use it up.
  for (int round = 0; round < 4 * Tally::kQuota; ++round) {
    const auto failed = admit(FindingId::out_of_memory, Severity::error, "2 GiB");
    ASSERT_EQ(failed.verdict, write);
    const auto retried = admit(FindingId::out_of_memory, Severity::note, "retried", {failed.number});
    ASSERT_EQ(retried.verdict, write);
  }
}

TEST_F(TallyTest, WhatBecameAnErrorIsNotWarnedOfAgain) {
  const auto warning = admit(FindingId::arch_mismatch, Severity::warning, "no code");
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::error, "no code", {warning.number}).verdict, write);
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::warning, "no code").verdict, repeat);
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::error, "no code", {warning.number}).verdict, repeat);
}

TEST_F(TallyTest, AWaitThatEndedFreesItsPlace) {
  for (int round = 0; round < 4 * Tally::kQuota; ++round) {
    const auto wait = admit(FindingId::hang, Severity::warning, std::to_string(round));
    ASSERT_EQ(wait.verdict, write);
    ASSERT_TRUE(tally_.release(wait.number));
    ASSERT_FALSE(tally_.stands(wait.number));
  }
}

TEST_F(TallyTest, ErrorsPastTheQuotaAreStillWrittenBriefly) {
  for (int i = 0; i < Tally::kBriefQuota; ++i)
    ASSERT_EQ(admit(FindingId::bad_launch, Severity::error, std::to_string(i)).verdict,
              i < Tally::kQuota ? write : write_briefly);
  EXPECT_EQ(admit(FindingId::bad_launch, Severity::error, "one more").verdict, first_drop);
}

TEST_F(TallyTest, AnEndlessChainLeavesRoomForOthers) {
  FindingNumber last = FindingNumber::none;
  for (int i = 0; i < 20'000; ++i) {
    const auto next = admit(FindingId::hang, Severity::note, std::to_string(i), {last});
    if (next.verdict == write) last = next.number;
  }
  EXPECT_GT(tally_.dropped(), 15'000);
  EXPECT_EQ(admit(FindingId::hang, Severity::warning, "stuck").verdict, write);
}

}  // namespace
}  // namespace cudatrace::report
