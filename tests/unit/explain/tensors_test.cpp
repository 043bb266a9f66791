#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::Not;

Placement tensor(std::uint64_t address, std::uint64_t bytes, bool rounded = false) {
  Placement where = inside(address, bytes);
  where.block.pool = where.block.tensor = true;
  where.block.rounded = rounded;
  return where;
}

TEST(Tensors, ThreadsRunPastTheEnd) {
  for (const bool rounded : {false, true}) {
    MadeUp fault("fill(float*)");
    fault.pointer(tensor(kMemory, 4096, rounded)).page(kMemory + (2 << 20), AccessKind::write);
    fault.work().shape = {{1 << 20, 1, 1}, {32, 1, 1}};
    EXPECT_THAT(fault.finding(),
                says(rounded ? "past the end of the tensor of at most 4 KiB made at app.cu:3 (argument 1)"
                             : "past the end of the 1,024 elements of the 4 KiB tensor made at app.cu:3"));
  }
}

TEST(Tensors, ASearchForAnIndexEndsWithItsTensor) {
  const std::vector<int> values = {1, 2, 3, 1 << 23};
  const auto finding_with = [&](std::size_t count) {
    MadeUp fault("lookup(int const*, float const*)");
    fault.buffers = {{kMemory, bytes_of(values)}};
    fault.pointer(tensor(kMemory, count * sizeof(int))).pointer(tensor(kMemory + 4096, 400));
    return fault.page(kMemory + 4096 + (4 << 23)).finding();
  };
  EXPECT_THAT(finding_with(4),
              says("element 3 of argument 1", "the 400-byte tensor made at app.cu:3", "0 to 99"));
  EXPECT_THAT(finding_with(3), Not(says("element 3")));
}

TEST(StaleTensor, AGraphsInputHasGoneToAnotherTensor) {
  Placement input = tensor(kMemory, 1024);
  input.kind = Placement::Kind::reallocated;
  input.block.freed = site(5);
  MadeUp fault("lookup(int const*, int)");
  fault.pointer(input).value(10).assertion("ids[i] < rows");
  fault.work().node = Node{1, 1, 2};
  EXPECT_THAT(
      fault.finding(),
      says("probably because the graph still uses the 1 KiB tensor made at app.cu:3 and freed at app.cu:5",
           "copy_()"));
}

TEST(StaleTensor, ABadValueInALiveTensorComesBeforeAStaleOne) {
  Placement weights = tensor(kMemory + 4096, 1024);
  weights.kind = Placement::Kind::reallocated;
  weights.block.freed = site(5);
  MadeUp fault("lookup(int const*, float const*, int)");
  fault.buffer<int>(kMemory, {1, 2, 77, 3}).pointer(weights).value(10).assertion("ids[i] < rows");
  EXPECT_THAT(fault.finding(), says("77"));
}

}  // namespace
}  // namespace cudatrace::explain
