#include "base/options.h"

#include <cstdlib>

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/text.h"
#include "report/suppressions.h"

namespace cudatrace {
namespace {

Options parse(std::vector<const char*> environment) {
  environment.push_back(nullptr);
  return parse_options(environment.data());
}

TEST(Options, TheTableStatesTheRealDefaults) {
  Options stated;
  for (const Option& option : option_table()) {
    EXPECT_TRUE(option.fallback.empty() || option.parse(option.fallback, stated)) << option.name;
  }
  EXPECT_TRUE(stated == Options{});
}

TEST(Options, CaseAndSpacesDoNotMatter) {
  const Options parsed =
      parse({"CUDATRACE_ATTRIBUTION= Sync\r", "CUDATRACE_HANG_SECONDS=0.5 s", "CUDATRACE_LOG=STDERR",
             "CUDATRACE_NOTES=Yes", "CUDATRACE_TRACE_MAX_SIZE=1.5 MiB", "CUDATRACE_JSON="});
  EXPECT_TRUE(
      parsed ==
      (Options{
          .attribution = Attribution::sync, .hang_seconds = 0.5, .notes = true, .trace_max_bytes = 3 << 19}));
}

TEST(Options, ReadsLaunchRanges) {
  EXPECT_EQ(parse({"CUDATRACE_SYNC_LAUNCHES=7"}).sync_launches, (LaunchRange{7, 7}));
  EXPECT_EQ(parse({"CUDATRACE_SYNC_LAUNCHES=100 - 200"}).sync_launches, (LaunchRange{100, 200}));
  EXPECT_EQ(parse({"CUDATRACE_SYNC_LAUNCHES=100-"}).sync_launches, (LaunchRange{100, UINT64_MAX}));
}

TEST(Options, ReadsTheGuardsFilters) {
  EXPECT_EQ(parse({"CUDATRACE_GUARD_SIZES=4 KB - 1.5M"}).guard.sizes, (SizeRange{4096, 3 << 19}));
  EXPECT_EQ(parse({"CUDATRACE_GUARD_SIZES=-512B"}).guard.sizes, (SizeRange{0, 512}));
  EXPECT_EQ(parse({"CUDATRACE_GUARD_SIZES=4000"}).guard.sizes, (SizeRange{4000, 4000}));
  for (const char* entry :
       {"CUDATRACE_GUARD_RATE=25 %", "CUDATRACE_GUARD_RATE=.25", "CUDATRACE_GUARD_RATE=1 / 4"})
    EXPECT_EQ(parse({entry}).guard.rate, 0.25) << entry;
  EXPECT_TRUE(contains(parse({"CUDATRACE_GUARD_SIDE=start"}).problems.at(0), "CUDATRACE_GUARD=1"));
}

TEST(Options, ABadValueGetsOneLineAndChangesNothing) {
  for (const char* entry :
       {"CUDATRACE_ATTRIBUTION=fast",  "CUDATRACE_HANG_SECONDS=-1",      "CUDATRACE_HANG_SECONDS=nan",
        "CUDATRACE_HANG_SECONDS=1,5",  "CUDATRACE_HANG_SECONDS=5m",      "CUDATRACE_HANG_SECONDS=1e300",
        "CUDATRACE_SYNC_LAUNCHES=9-3", "CUDATRACE_SYNC_LAUNCHES=-",      "CUDATRACE_SYNC_LAUNCHES=1,000",
        "CUDATRACE_TRACE=2",           "CUDATRACE_TRACE_MAX_SIZE=1e30G", "CUDATRACE_JSON=%z.jsonl",
        "CUDATRACE_LOG=%q{RANK",       "CUDATRACE_LOG=Stdout",           "CUDATRACE_JSON=1",
        "CUDATRACE_JSON=stderr",       "CUDATRACE_GUARD_RATE=10",        "CUDATRACE_GUARD_RATE=0",
        "CUDATRACE_GUARD_RATE=1/0",    "CUDATRACE_GUARD_RATE=nan",       "CUDATRACE_GUARD_SIZES=2M-1M",
        "CUDATRACE_GUARD_SIZES=-",     "CUDATRACE_GUARD_SIDE=both"}) {
    Options parsed = parse({entry});
    ASSERT_EQ(parsed.problems.size(), 1) << entry;
    EXPECT_TRUE(contains(parsed.problems[0], entry)) << parsed.problems[0];
    parsed.problems.clear();
    EXPECT_TRUE(parsed == Options{}) << entry;
  }
}

TEST(Options, AMisspeltNameGetsTheNearestOne) {
  for (const char* entry : {"CUDATRACE_HANG_SECOND=5", "CUDATRACE_HANG=5", "cudatrace_hang_seconds=5"}) {
    EXPECT_TRUE(parse({entry}).problems.at(0).ends_with("did you mean CUDATRACE_HANG_SECONDS?")) << entry;
  }
  EXPECT_EQ(parse({"CUDATRACE_VERBOSITY=3"}).problems.at(0),
            "ignoring CUDATRACE_VERBOSITY: there is no such option");
  EXPECT_TRUE(parse({"CUDATRACE_BUILD=build", "CUDA_HOME=/opt", "broken"}).problems.empty());
}

TEST(Options, ExpandsPaths) {
  setenv("OPTIONS_TEST_RANK", "3%p", 1);
  EXPECT_EQ(expand_path("%h/%p-%q{OPTIONS_TEST_RANK}%q{OPTIONS_TEST_UNSET}-%%p"),
            host_name() + "/" + std::to_string(getpid()) + "-3%p-%p");
}

TEST(Options, ATildeIsTheHomeFolder) {
  setenv("HOME", "/users/me", 1);
  EXPECT_TRUE(parse({"CUDATRACE_LOG=~/%p.log", "CUDATRACE_JSON=a~/b", "CUDATRACE_SUPPRESS_FILE=~/known"}) ==
              (Options{.log = "/users/me/%p.log", .json = "a~/b", .suppress_file = "/users/me/known"}));
}

TEST(Patterns, MatchAnywhereWhateverTheCase) {
  const Patterns patterns{{"GEMM*128", "table[4]"}};
  EXPECT_TRUE(patterns.match("cutlass::gemm_64x128_tn"));
  EXPECT_TRUE(patterns.match("fill<Table[4]>"));
  EXPECT_FALSE(patterns.match("gemm_64x64"));
  EXPECT_FALSE(Patterns{}.match("anything"));
}

TEST(Suppressions, AllPartsOfARuleMustMatch) {
  const report::Suppressions rules(
      {.suppress = "Slow_JIT, kernel:at::native::*scan, api-error : module : libfoo"});
  EXPECT_TRUE(rules.problems().empty());
  EXPECT_TRUE(rules.cover({.id = FindingId::slow_jit}));
  EXPECT_TRUE(rules.cover({.id = FindingId::hang, .kernel = "void at::native::tensor_scan<int>()"}));
  EXPECT_TRUE(rules.cover({.id = FindingId::api_error, .module = "/lib/libfoo.so"}));
  EXPECT_FALSE(rules.cover({.id = FindingId::api_error, .module = "/lib/libbar.so"}));
  EXPECT_FALSE(rules.cover({.id = FindingId::gpu_fault, .module = "/lib/libfoo.so"}));
}

TEST(Suppressions, AModuleIsItsFileNameUnlessThePatternHasASlash) {
  const report::Suppressions rules({.suppress = "module:torch, module:/vendor/"});
  EXPECT_TRUE(rules.cover({.id = FindingId::api_error, .module = "/lib/libtorch_cuda.so"}));
  EXPECT_TRUE(rules.cover({.id = FindingId::api_error, .module = "/opt/vendor/libfoo.so"}));
  EXPECT_FALSE(rules.cover({.id = FindingId::api_error, .module = "/data/torch-work/app"}));
}

TEST(Suppressions, ABadRuleHidesNothing) {
  for (const char* rule : {"kernal:scan", "kernel:", "hang:scan", ":", "libfoo.so", "hang:module:"}) {
    const report::Suppressions rules({.suppress = rule});
    EXPECT_EQ(rules.problems().size(), 1) << rule;
    EXPECT_FALSE(rules.cover({.id = FindingId::hang, .kernel = "scan", .module = "libfoo.so"})) << rule;
  }
}

}  // namespace
}  // namespace cudatrace
