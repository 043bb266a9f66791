#include "explain/suspects.h"

#include <algorithm>

#include "made_up.h"

namespace cudatrace::explain {
namespace {

using Standing = Candidate::Standing;
using testing::ElementsAre;

// The launch number of the culprit, or those of the suspects after a 0.
std::vector<std::uint64_t> blamed(const MadeUp& fault) {
  const Finding finding = fault.finding();
  std::vector<std::uint64_t> numbers = {finding.certainty == Certainty::exact ? finding.launch.value_or(0)
                                                                              : 0};
  for (const Suspect& each : finding.suspects) numbers.push_back(each.launch.value_or(0));
  return numbers;
}

TEST(Suspects, AnInstructionRulesOutOnlyThoseThatLackIt) {
  MadeUp fault("a()", CUDA_ERROR_MISALIGNED_ADDRESS);
  fault.add("b()").add("c()", Standing::past_fence).warp(WarpTrouble::misaligned, 0);
  fault.candidates[0].instruction.holds = Holds::no;
  fault.candidates[2].instruction.holds = Holds::yes;
  EXPECT_THAT(blamed(fault), ElementsAre(0, 3, 2));
  fault.candidates[1].instruction.holds = Holds::no;
  EXPECT_THAT(blamed(fault), ElementsAre(3));
  fault.doubt = "unknown work";
  EXPECT_THAT(blamed(fault), ElementsAre(0, 3));
}

TEST(Suspects, AnAssertionNamesItsKernelAndInstance) {
  MadeUp fault("void ns::k<float, 4>(float*)");
  fault.add("void ns::k<double, 4>(double*)").add("other(int)");
  EXPECT_THAT(blamed(fault.assertion("x", "void ns::k(T *) [with T = double; int N = 4]")), ElementsAre(2));
  EXPECT_THAT(blamed(fault.assertion("x", "k")), ElementsAre(0, 1, 2));
  EXPECT_THAT(blamed(fault.assertion("x", "int other(int, int)")), ElementsAre(0, 1, 2, 3));
}

TEST(Suspects, AHelperIsNotTakenForAKernelOfItsName) {
  MadeUp fault("outer(int*)");
  fault.add("gather(int*, int)").add("(anonymous namespace)::pick(unsigned long)");
  for (const char* helper : {"void detail::gather(int *, int)", "int gather(int *, int)",
                             "void gather(int *, int *)", "void gather(int *, int &)"})
    EXPECT_THAT(blamed(fault.assertion("x", helper)), ElementsAre(0, 1, 2, 3)) << helper;
  EXPECT_THAT(blamed(fault.assertion("x", "void gather(int *, int)")), ElementsAre(2));
  EXPECT_THAT(blamed(fault.assertion("x", "void <unnamed>::pick(size_t)")), ElementsAre(3));
}

TEST(Suspects, BuffersAreSearchedOnlyForTheLikeliest) {
  constexpr std::uint64_t kOther = kMemory + (64 << 20);
  constexpr std::size_t kCount = 4 << 20;
  std::vector<long> indices(kCount);
  indices[5] = 1L << 40;
  MadeUp fault("pick(float*, long*)");
  fault.pointer(inside(kOther, 64)).buffer(kMemory, indices).page(kOther + (4UL << 40));
  fault.candidates.resize(400, Candidate(fault.candidates[0]));
  const auto ranked = find_suspects(fault).ranked;
  EXPECT_EQ(std::ranges::count_if(ranked, [](const Suspicion& each) { return each.cause.has_value(); }), 4);
}

TEST(Suspects, AnAssertionInAHelperRulesOutWhatCannotHaveFailedIt) {
  MadeUp fault("small()");
  fault.add("silent()").add("large()").assertion("x").readings.assertions[0].block = {5, 0, 0};
  for (Candidate& each : fault.candidates)
    each.work.code.facts.can_assert = each.work.code.name != "silent()";
  fault.candidates[1].work.shape.grid = fault.candidates[2].work.shape.grid = {8, 1, 1};
  EXPECT_THAT(blamed(fault), ElementsAre(3));
  fault.candidates[0].work.code.facts.can_assert.reset();
  EXPECT_THAT(blamed(fault), ElementsAre(0, 1, 3));
}

TEST(Suspects, AFinishedKernelIsClearedOnlyByAPageFault) {
  MadeUp fault("running()");
  fault.add("finished(float*, long)", Standing::past_fence).pointer(inside(kMemory, 64)).value(1L << 40);
  EXPECT_THAT(blamed(fault), ElementsAre(0, 1, 2));
  EXPECT_THAT(blamed(fault.page(kMemory + (1L << 30))), ElementsAre(1));
  EXPECT_THAT(blamed(fault.page(kMemory + (4L << 40))), ElementsAre(0, 2, 1));
}

TEST(Suspects, APageRanksButProvesNothing) {
  MadeUp fault("idle()");
  fault.add("store(float*, long)").pointer(inside(kMemory, 64)).value(1L << 40).page(kMemory + (4L << 40));
  EXPECT_THAT(blamed(fault), ElementsAre(0, 2, 1));
  EXPECT_THAT(fault.finding(), says("one of 2 pieces", "most likely, store read"));
  EXPECT_EQ(fault.finding().kernel, "");
}

TEST(Suspects, WithoutEvidenceTheLeastTriedKernelComesFirst) {
  MadeUp fault("often()", CUDA_ERROR_LAUNCH_FAILED);
  fault.add("never()").candidates[0].runs = 30;
  EXPECT_THAT(blamed(fault), ElementsAre(0, 2, 1));
}

}  // namespace
}  // namespace cudatrace::explain
