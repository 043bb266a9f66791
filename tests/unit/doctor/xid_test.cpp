#include <fmt/core.h>
#include <gmock/gmock.h>

#include "kernel_log.h"

namespace cudatrace::doctor {
namespace {

using ::testing::HasSubstr;

std::string xid(int code, std::string_view text, std::string_view address = "0000:3b:00") {
  return fmt::format("<4>[1.0] NVRM: Xid (PCI:{}): {}, {}\n", address, code, text);
}

Row first_row(const std::string& log) { return explain_kernel_log(log, 2).at(0); }

TEST(Xid, OfAMigInstance) {
  for (const char* address : {"0000:3b:00 GPU-I:05", "0000:3b:00 GPU-I:01 GPU-CI:02"}) {
    EXPECT_THAT(first_row(xid(94, "pid=7, Contained", address)).detail,
                HasSubstr(fmt::format("Xid 94 on {} (", address)));
  }
}

TEST(Xid, ThoseThatCallForAReset) {
  for (const int code : {46, 110, 136, 155, 156, 158}) {
    const Row row = first_row(xid(code, "text"));
    EXPECT_EQ(row.status, Status::warning) << code;
    EXPECT_THAT(row.fix, HasSubstr("Reset the GPU")) << code;
  }
}

TEST(Xid, ALinkEventCallsForAResetOnlyIfFatal) {
  for (const int code : {144, 145, 146, 149, 150}) {
    const std::string mild = xid(code, "RLW_REMAP Nonfatal XC0 i0 Link 02");
    EXPECT_EQ(first_row(mild).status, Status::info);
    EXPECT_THAT(first_row(xid(code, "NETIR  Fatal   XC0 i0 Link 08") + mild).fix, HasSubstr("Reset the GPU"));
  }
}

TEST(Xid, TheLatestRecoveryActionCounts) {
  const auto change = [](std::string_view from, std::string_view to) {
    return xid(154, fmt::format("GPU recovery action changed from {} to {}", from, to));
  };
  const std::string reset = change("0x0 (None)", "0x1 (GPU Reset Required)");
  EXPECT_THAT(first_row(reset).fix, HasSubstr("Reset the GPU"));
  EXPECT_EQ(first_row(reset + change("0x1 (GPU Reset Required)", "0x0 (None)")).status, Status::info);
  EXPECT_THAT(first_row(change("0x0 (None)", "0x2 (Node Reboot Required)")).fix,
              HasSubstr("Reboot the machine"));
}

}  // namespace
}  // namespace cudatrace::doctor
