#include <csignal>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "child/child.h"
#include "kernel_log.h"
#include "self_test.h"

namespace cudatrace::doctor {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Child, ReturnsAnAnswerLargerThanAPipe) {
  const std::string answer(1 << 20, 'x');
  const tools::ChildResult result = tools::run_in_child([&] { return std::string(answer); }, 60s);
  EXPECT_EQ(result.problem, "");
  EXPECT_TRUE(result.answer == answer);
}

TEST(Child, IsEndedWhenItHangsEvenIfItIgnoresTermination) {
  const tools::ChildResult result = tools::run_in_child(
      []() -> std::string {
        std::signal(SIGTERM, SIG_IGN);
        for (;;) pause();
      },
      100ms);
  EXPECT_TRUE(result.timed_out);
  EXPECT_EQ(result.problem, "did not finish in 0.1 s");
}

TEST(Child, ReportsACrashWithItsLastWords) {
  const tools::ChildResult result = tools::run_in_child(
      []() -> std::string {
        fmt::print(stderr, "first\nlast\n");
        std::abort();
      },
      60s);
  EXPECT_FALSE(result.timed_out);
  EXPECT_EQ(result.problem, "died of signal 6 (Aborted): last");
}

TEST(Child, ReportsAnException) {
  EXPECT_EQ(tools::run_in_child([]() -> std::string { throw std::runtime_error("no luck"); }, 60s).problem,
            "exited with status 1: no luck");
}

TEST(KernelLog, GroupsMessagesAndPutsTheMachinesFaultsFirst) {
  const Rows rows = explain_kernel_log(
      "<6>[    1.000000] usb 1-1: new device\n"
      "<4>[  100.500000] NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off "
      "the bus.\n"
      "<4>[ 9000.000000] NVRM: Xid (PCI:0000:5e:00): 31, pid=7, name=python, Ch 00000008\n"
      "<4>[10500.000000] NVRM: Xid (PCI:0000:5e:00): 31, pid=8, name=train, Ch 00000008\n",
      11000);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].detail, "Xid 79 on 0000:3b:00 (3 hours ago): the GPU fell off the PCIe bus");
  EXPECT_EQ(rows[0].status, Status::warning);
  EXPECT_THAT(rows[1].detail, HasSubstr("Xid 31 on 0000:5e:00 (2 times, last 8 minutes ago, in train)"));
  EXPECT_EQ(rows[1].status, Status::info);
}

TEST(KernelLog, StaysShortInAFloodAndKeepsTheHardwareError) {
  std::string log = "<4>NVRM: Xid (0000:01:00): 48, An uncorrectable double bit error\n";
  for (int code = 200; code < 300; ++code) log += fmt::format("<4>NVRM: Xid (0000:01:00): {}, x\n", code);
  const Rows rows = explain_kernel_log(log, 0);
  ASSERT_EQ(rows.size(), 5);
  EXPECT_THAT(rows[0].detail, HasSubstr("Xid 48 on 0000:01:00 (since boot)"));
  EXPECT_THAT(rows[1].detail, HasSubstr("Xid 299"));
  EXPECT_THAT(rows[4].detail, HasSubstr("97 more"));
}

TEST(KernelLog, ShowsAFailureToStartAndIgnoresCutLines) {
  const Rows rows =
      explain_kernel_log("<4>[5.0] NVRM: GPU 0000:01:00.0: RmInitAdapter failed! (0x26)\nNVRM: Xid (PCI", 65);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].detail, "no Xid messages");
  EXPECT_THAT(rows[1].detail, HasSubstr("RmInitAdapter failed! (0x26) (1 minute ago)"));
}

constexpr Scenario kFault{"fault", "culprit", "gpu-fault", 17};
constexpr Scenario kHealthy{"healthy", "do_no_harm", "", 1};

std::string fault_line(const char* kernel, int launch, const char* certainty,
                       const char* severity = "error") {
  return fmt::format(
      R"({{"type":"finding","id":"gpu-fault","severity":"{}","kernel":"{}","launch":{},"certainty":"{}"}})"
      "\n",
      severity, kernel, launch, certainty);
}

std::string problem_in(const Scenario& scenario, const std::string& log) {
  const Row row = judge_log(scenario, log);
  return row.status == Status::passed ? "" : row.detail;
}

TEST(SelfTest, PassesOnlyTheRightKernelLaunchAndCertainty) {
  const std::string right = fault_line("culprit", 17, "exact");
  EXPECT_EQ(problem_in(kFault, right + fault_line("other", 1, "exact", "note")), "");
  EXPECT_THAT(problem_in(kFault, fault_line("other", 17, "exact")),
              HasSubstr(R"(kernel is "other" instead of "culprit")"));
  EXPECT_THAT(problem_in(kFault, fault_line("culprit", 18, "exact")),
              HasSubstr("launch is 18 instead of 17"));
  EXPECT_THAT(problem_in(kFault, fault_line("culprit", 17, "suspects")),
              HasSubstr(R"(certainty is "suspects")"));
  EXPECT_THAT(problem_in(kFault, right + right), HasSubstr("2 findings for one cause"));
  EXPECT_EQ(problem_in(kFault, R"({"type":"process"})"), "nothing was reported");
  EXPECT_EQ(problem_in(kFault, ""), "the preload wrote no log");
  EXPECT_THAT(problem_in(kFault, right.substr(0, 20)), HasSubstr("not a JSON object"));
}

TEST(SelfTest, AHealthyRunMustBeCountedAndRaiseNoAlarm) {
  const std::string summary = fmt::format(R"({{"type":"summary","launches":{}}})", kLaunches);
  EXPECT_EQ(problem_in(kHealthy, summary), "");
  EXPECT_THAT(problem_in(kHealthy, fault_line("k", 1, "exact", "warning") + summary),
              HasSubstr("a false alarm"));
  EXPECT_THAT(problem_in(kHealthy, R"({"type":"summary","launches":0})"),
              HasSubstr("0 launches were counted"));
}

}  // namespace
}  // namespace cudatrace::doctor
