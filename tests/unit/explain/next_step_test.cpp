#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::AllOf;
using testing::Not;

MadeUp unexplained_with(Rerun rerun, const std::string& kernel = "void ns::scan<int>(int)") {
  MadeUp fault(kernel);
  fault.rerun = std::move(rerun);
  return fault;
}

TEST(NextStep, IsASnapshotAtFirst) {
  EXPECT_THAT(
      unexplained_with({.command = "./app 'a b'"}).finding(),
      AllOf(says("`cudatrace run --snapshot snapshots -- ./app 'a b'`", "`cudatrace replay snapshots`"),
            Not(says("--guard"))));
  EXPECT_THAT(unexplained_with({}).finding(),
              says("put `cudatrace run --snapshot snapshots --` before your command"));
  EXPECT_THAT(unexplained_with({.command = "./app", .guarded = true}).finding(),
              says("`cudatrace run --guard --snapshot snapshots -- ./app`"));
}

TEST(NextStep, GoesOnFromTheStepsThatAreOn) {
  EXPECT_THAT(unexplained_with({"./app", "/s/app-1"}).finding(),
              AllOf(says("`cudatrace replay /s/app-1`", "`cudatrace run --guard -- ./app`"),
                    Not(says("--snapshot"))));
  EXPECT_THAT(unexplained_with({"./app", "/s/app-1", true, true}).finding(),
              AllOf(says("`cudatrace replay /s/app-1`", "`compute-sanitizer"), Not(says("--guard"))));
}

TEST(NextStep, IsTheSanitizerWhereMemoryDoesNotRead) {
  EXPECT_THAT(unexplained_with({.can_snapshot = false}).finding(),
              says("`compute-sanitizer --kernel-name kns=scan`"));
  EXPECT_THAT(unexplained_with({.can_snapshot = false}, "a;b $c").finding(),
              says("`compute-sanitizer` before"));
}

TEST(NextStep, IsTheGuardOnceTheLineIsKnown) {
  MadeUp fault = unexplained_with({.command = "./app"});
  fault.assertion("healthy(x)");
  EXPECT_THAT(fault.finding(), AllOf(says("`cudatrace run --guard -- ./app`"), Not(says("replay"))));
  fault.rerun.guarded = true;
  EXPECT_THAT(fault.finding(), Not(says("--guard")));
}

TEST(NextStep, TriesSeveralSuspects) {
  MadeUp fault = unexplained_with({.command = "./app"});
  fault.candidates.push_back(fault.candidates[0]);
  fault.candidates[1].work.queue_place += 1;
  EXPECT_THAT(fault.finding(), says("each suspect", "`cudatrace run --snapshot snapshots -- ./app`"));
  fault.rerun.can_snapshot = false;
  EXPECT_THAT(fault.finding(), says("`cudatrace run --attribution sync -- ./app`"));
  fault.attribution = "sync";
  EXPECT_THAT(fault.finding(), says("`compute-sanitizer` before"));
}

TEST(NextStep, FollowsTheFixForTheLikeliestSuspect) {
  MadeUp fault = unexplained_with({.command = "./app"}, "fill(float*)");
  const Candidate bystander = fault.candidates[0];
  fault.pointer({Placement::Kind::null}).page(0, AccessKind::write);
  EXPECT_THAT(fault.finding(), AllOf(says("is null"), Not(says("replay"))));
  fault.candidates.push_back(bystander);
  EXPECT_THAT(fault.finding(),
              says("most likely", "is null", "To be sure of the launch, run `cudatrace run"));
}

}  // namespace
}  // namespace cudatrace::explain
