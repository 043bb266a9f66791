#include "report/ledger.h"

#include <gtest/gtest.h>

namespace cudatrace::report {
namespace {

using enum Ledger::Verdict;

class LedgerTest : public testing::Test {
 protected:
  Ledger::Admission admit(FindingId id, Severity severity, const std::string& summary,
                          std::vector<FindingNumber> supersedes = {}) {
    return ledger_.admit(
        {.id = id, .severity = severity, .summary = summary, .supersedes = std::move(supersedes)}, true);
  }

  Ledger ledger_;
};

TEST_F(LedgerTest, ARepeatGetsTheFirstOnesNumber) {
  const auto first = admit(FindingId::api_error, Severity::error, "same");
  const auto second = admit(FindingId::api_error, Severity::error, "same");
  EXPECT_EQ(second.verdict, repeat);
  EXPECT_EQ(second.number, first.number);
  EXPECT_EQ(ledger_.count(first.number), 2);
  EXPECT_EQ(ledger_.count(FindingNumber::none), 0);
  EXPECT_EQ(ledger_.count(FindingNumber{2}), 0);
}

TEST_F(LedgerTest, WhatWasTakenBackIsWrittenAgain) {
  // More rounds than the quota: an allocator that retries all day must not use it up.
  for (int round = 0; round < 4 * Ledger::kQuota; ++round) {
    const auto failed = admit(FindingId::out_of_memory, Severity::error, "2 GiB");
    ASSERT_EQ(failed.verdict, write);
    const auto retried = admit(FindingId::out_of_memory, Severity::note, "retried", {failed.number});
    ASSERT_EQ(retried.verdict, write);
    ASSERT_TRUE(retried.replaces_shown);
  }
}

TEST_F(LedgerTest, WhatBecameAnErrorIsNotWarnedOfAgain) {
  const auto warning = admit(FindingId::arch_mismatch, Severity::warning, "no code");
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::error, "no code", {warning.number}).verdict, write);
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::warning, "no code").verdict, repeat);
  EXPECT_EQ(admit(FindingId::arch_mismatch, Severity::error, "no code", {warning.number}).verdict, repeat);
}

TEST_F(LedgerTest, AnEndlessChainLeavesRoomForOthers) {
  FindingNumber last = FindingNumber::none;
  for (int i = 0; i < 20'000; ++i) {
    const auto next = admit(FindingId::hang, Severity::note, std::to_string(i), {last});
    if (next.verdict == write) last = next.number;
  }
  EXPECT_GT(ledger_.dropped(), 15'000);
  EXPECT_EQ(admit(FindingId::hang, Severity::warning, "stuck").verdict, write);
}

}  // namespace
}  // namespace cudatrace::report
