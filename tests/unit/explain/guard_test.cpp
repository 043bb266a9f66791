// Faults beside guarded blocks, and spoiled canaries.
#include "explain/spoiled_canary.h"
#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::Not;

// The first unmapped address.
constexpr std::uint64_t kEdge = kMemory + (2 << 20);

Placement guarded(std::uint64_t bytes, std::uint64_t edge = kEdge) {
  Placement where = inside(edge - (bytes + 511) / 512 * 512, bytes);
  where.block.guarded = true;
  return where;
}

Placement tensor(std::uint64_t bytes) {
  Placement where = guarded(bytes);
  where.block.tensor = where.block.pool = true;
  return where;
}

MadeUp fill(std::uint64_t bytes, int count, unsigned blocks) {
  MadeUp fault("fill(float*, int)");
  fault.pointer(guarded(bytes)).value(count).page(kEdge, AccessKind::write);
  fault.work().shape = {{blocks, 1, 1}, {256, 1, 1}};
  return fault;
}

auto relates(const char* role, unsigned line) {
  return Field(&Finding::related, testing::Contains(testing::AllOf(Field(&Related::role, role),
                                                                   Field(&Related::stack, StackId{line}))));
}

TEST(GuardPage, GivesTheAllocationAndTheDistance) {
  const Finding finding = fill(4096, 1024, 5).finding();
  EXPECT_THAT(finding,
              says("at most 4 KiB past the end of the 4,096-byte allocation made at app.cu:3 (argument 1)",
                   "stop before index 1,024", "<="));
  EXPECT_THAT(finding, Not(says("probably")));
  EXPECT_THAT(finding, relates("allocated", 3));
}

TEST(GuardPage, DoesNotTakeAnIndexForALength) {
  EXPECT_THAT(fill(4096, 1024, 1).finding(), says("one too many as an index"));
}

TEST(GuardPage, CountsTheSlackIntoTheDistance) {
  EXPECT_THAT(fill(4000, 1000, 5).finding(), says("96 to 4,191 bytes past the end of the 4,000-byte"));
}

TEST(GuardPage, KnowsASizeThatCountsElements) {
  EXPECT_THAT(fill(4096, 4096, 16).finding(), says("4,096 means bytes or elements", "1,024 4-byte elements"));
}

TEST(GuardPage, KnowsALengthThatIsTooLarge) {
  EXPECT_THAT(fill(4096, 2000, 8).finding(),
              says("it is 2,000, but the buffer made at app.cu:3 holds 1,024 elements"));
}

TEST(GuardPage, CountsTheThreadsWhereNoArgumentIsALength) {
  EXPECT_THAT(fill(4096, 7, 5).finding(), says("1,280 threads for 1,024 elements"));
}

TEST(GuardPage, NeedsNoTypes) {
  Placement array = tensor(4096);
  array.block.array = true;
  EXPECT_THAT(MadeUp("kernel").pointer(array).page(kEdge).finding(),
              says("past the end of the 4,096-byte array made at app.cu:3", "mask"));
}

TEST(GuardPage, DoesNotTakeALengthForAnIndex) {
  EXPECT_THAT(MadeUp("kernel").value(1280).pointer(tensor(4096)).page(kEdge).finding(),
              says("it went at most 4 KiB past the end of the 4,096-byte tensor", "check the shape"));
}

TEST(GuardPage, SeesAnAccessBeforeTheStart) {
  const Placement block = guarded(4096, kMemory + 4096);
  EXPECT_THAT(MadeUp("shift(float*)").pointer(block).page(kMemory - 4).finding(),
              says("at most 4 KiB before the start of the 4,096-byte allocation", "below 0"));
}

TEST(GuardPage, LeavesABadIndexItsValue) {
  MadeUp fault("gather(float const*, int const*)");
  fault.pointer(guarded(4096)).buffer<int>(kMemory + (64 << 20), {1, 1500, 2}).page(kEdge);
  EXPECT_THAT(fault.finding(), says("element 1 of argument 2 is 1,500"));
  EXPECT_THAT(fault.finding(), relates("allocated", 3));
}

TEST(GuardPage, IsUnsureOfABlockThatNoArgumentLeadsTo) {
  MadeUp fault("scatter(float**)");
  fault.pointer(inside(kMemory + (64 << 20), 8)).page(kEdge).candidates[0].guarded = guarded(4096);
  EXPECT_THAT(fault.finding(),
              says("probably", "past the end of the 4,096-byte allocation", "no argument leads there"));
  fault.page(kEdge + (1 << 20));
  EXPECT_FALSE(guard_page(fault, fault.candidates[0]));
  fault.page(kEdge).candidates[0].standing = Candidate::Standing::past_fence;
  EXPECT_FALSE(guard_page(fault, fault.candidates[0]));
}

TEST(GuardPage, GivesBothLinesOfABlockInQuarantine) {
  Placement gone = tensor(4096);
  gone.kind = Placement::Kind::freed;
  gone.block.freed = site(5);
  MadeUp stored("scatter(float**)");
  stored.page(gone.address).candidates[0].guarded = gone;
  EXPECT_THAT(stored.finding(),
              says("probably", "4,096-byte tensor made at app.cu:3, which was freed at app.cu:5"));
  EXPECT_THAT(stored.finding(), testing::AllOf(relates("allocated", 3), relates("freed at", 5)));

  MadeUp given("fill(float*)");
  given.pointer(gone).page(gone.address).candidates[0].guarded = gone;
  EXPECT_THAT(given.finding(),
              says("argument 1 points into the 4,096-byte tensor made at app.cu:3 and freed at app.cu:5"));
}

TEST(GuardPage, KnowsAFreeThatDidNotWait) {
  Placement gone = tensor(4096);
  MadeUp fault("fill(float*)");
  fault.pointer(gone).page(gone.address);
  gone.kind = Placement::Kind::freed_later;
  gone.block.freed = site(5);
  fault.candidates[0].guarded = gone;
  EXPECT_THAT(fault.finding(), says("freed at app.cu:5 before this work had finished", "record_stream"));
}

TEST(GuardPage, LeavesUnguardedMemoryAlone) {
  MadeUp fault = fill(4096, 1024, 5);
  fault.work().pointers[0].where.block.guarded = false;
  EXPECT_FALSE(guard_page(fault, fault.candidates[0]));
}

struct Spoiled : SpoiledCanary {
  Spoiled() : SpoiledCanary{tensor(4000).block, 0, 96, "when the memory was freed"} {}

  Spoiled& kernel(const std::string& name, unsigned line, bool well_tried = false) {
    Work work = MadeUp(name).pointer(tensor(4000)).work();
    work.queued = site(line);
    work.queue_place = suspects.size();
    work.shape = {{4, 1, 1}, {256, 1, 1}};
    suspects.push_back({work, well_tried});
    return *this;
  }
  Spoiled& memset(std::uint64_t count) {
    suspects.push_back({{.kind = WorkKind::copy,
                         .queued = site(8),
                         .copy = {block.address, 0, count, true},
                         .pointers = {{0, {}, tensor(4000)}}}});
    return *this;
  }
  Finding finding() const { return explain(*this); }
};

TEST(SpoiledCanary, NamesItsOneSuspectAndIsNotExact) {
  const Finding finding =
      Spoiled().memset(4000).kernel("fill(float*)", 9).kernel("fill(float*)", 9).finding();
  EXPECT_THAT(finding,
              says("fill probably wrote 96 bytes past the end of the 4,000-byte tensor made at app.cu:3",
                   "1,024 threads for 1,000 elements"));
  EXPECT_EQ(finding.id, FindingId::overrun);
  EXPECT_EQ(finding.severity, Severity::error);
  EXPECT_EQ(finding.certainty, Certainty::suspects);
  EXPECT_EQ(finding.stack, StackId{9});
  EXPECT_TRUE(finding.suspects.empty());
  EXPECT_THAT(finding, relates("allocated", 3));
}

TEST(SpoiledCanary, RanksOwnKernelsFirstAndReadersLast) {
  const Finding finding =
      Spoiled().kernel("sum(float const*)", 7).kernel("zero(float*)", 8, true).kernel("own", 9).finding();
  EXPECT_THAT(finding, says("own probably wrote"));
  EXPECT_THAT(finding.suspects,
              ElementsAre(Field(&Suspect::stack, StackId{9}), Field(&Suspect::stack, StackId{8}),
                          Field(&Suspect::stack, StackId{7})));
}

TEST(SpoiledCanary, GivesBothLinesOfAGraphsNode) {
  Spoiled spoiled = Spoiled().kernel("own", 9);
  spoiled.suspects[0].replayed = StackId{12};
  EXPECT_EQ(spoiled.finding().stack_label, "captured at");
  EXPECT_THAT(spoiled.finding(), relates("replayed at", 12));
}

TEST(SpoiledCanary, BlamesNeitherOfTwoAlike) {
  const Finding finding = Spoiled().kernel("one", 8).kernel("other", 9).finding();
  EXPECT_THAT(finding, says("GPU work wrote 96 bytes past the end", "each of the suspects"));
  EXPECT_EQ(finding.suspects.size(), 2);
  EXPECT_EQ(finding.kernel, "");
}

TEST(SpoiledCanary, BlamesAMemsetThatIsTooLong) {
  EXPECT_THAT(Spoiled().kernel("own", 9).memset(4096).finding(),
              says("a memset of 4 KiB", "room for 4,000 bytes"));
}

TEST(SpoiledCanary, SaysWhereToLookWithoutASuspect) {
  Spoiled spoiled;
  spoiled.offset = 8;
  spoiled.bytes = 4;
  EXPECT_THAT(spoiled.finding(),
              says("wrote 4 bytes, starting 8 bytes past the end", "reads this address from memory"));
}

TEST(SpoiledCanary, OneLaunchIsOneCauseWhateverItSpoils) {
  Spoiled other = Spoiled().kernel("own", 9);
  other.block.made = site(4);
  EXPECT_EQ(repeat_key_of(other), repeat_key_of(Spoiled().kernel("own", 9)));
  EXPECT_NE(repeat_key_of(other), repeat_key_of(Spoiled().kernel("own", 10)));
}

}  // namespace
}  // namespace cudatrace::explain
