#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::Not;

constexpr std::uint64_t kGiB = 1UL << 30;

// A request on a GPU of 16 GiB, of which 1 is free.
class OutOfMemory : public testing::Test {
 protected:
  void hold(std::uint64_t bytes) {
    shortage.held = bytes;
    shortage.holders = {{site(3), bytes, 1}};
  }

  TensorPool& as_pytorch(std::uint64_t allocated, std::uint64_t cached) {
    failure.tensor = {2 * kGiB, allocated, allocated + cached};
    shortage.by_pytorch = true;
    shortage.held = allocated + cached;
    return shortage.tensors.emplace(TensorPool{allocated, cached, 0, 0, {{site(4), allocated, 20}}});
  }

  Failure failure{
      .code = CUDA_ERROR_OUT_OF_MEMORY, .described = "cudaMalloc", .site = site(9), .bytes = 2 * kGiB};
  Shortage& shortage = failure.shortage.emplace(Shortage{kGiB, 16 * kGiB});
};

TEST_F(OutOfMemory, BlamesTheLargestHolder) {
  hold(14 * kGiB);
  shortage.others = {{77, "", kGiB}};
  EXPECT_THAT(explain(failure), says("1 GiB of 16 GiB are free", "memory held at app.cu:3"));
}

TEST_F(OutOfMemory, BlamesAnotherProcess) {
  hold(4 * kGiB);
  shortage.others = {{77, "", 11 * kGiB}};
  EXPECT_THAT(explain(failure), says(": other processes hold 11 GiB", "CUDA_VISIBLE_DEVICES"));
  shortage.main_device = 5;
  EXPECT_THAT(explain(failure), says("mostly uses GPU 5, so keep app.cu:9 off GPU 0"));
}

TEST_F(OutOfMemory, OnlySuspectsAProcessThatIsHidden) {
  hold(4 * kGiB);
  EXPECT_THAT(explain(failure), says("11 GiB are held by something", "probably another process"));
}

TEST_F(OutOfMemory, NamesTheVariableThatStopsAPreallocation) {
  hold(14 * kGiB);
  shortage.preallocation = {Preallocation::By::jax, {site(3), 12 * kGiB, 1}};
  EXPECT_THAT(explain(failure),
              says("JAX reserved 12 GiB, 75% of the GPU", "app.cu:3", "XLA_PYTHON_CLIENT_PREALLOCATE=false"));
  shortage.preallocation = {Preallocation::By::tensorflow, {site(3), 12 * kGiB, 1}};
  EXPECT_THAT(explain(failure), says("TensorFlow reserved", "TF_FORCE_GPU_ALLOW_GROWTH=true"));
}

TEST_F(OutOfMemory, ALittleFragmentationOnAFullGpuIsNotTheCause) {
  as_pytorch(14 * kGiB, kGiB).split = kGiB;
  EXPECT_THAT(explain(failure), says("memory held at app.cu:4"));
  as_pytorch(10 * kGiB, 5 * kGiB).split = 5 * kGiB;
  EXPECT_THAT(explain(failure), says("fragmented", "expandable_segments"));
}

TEST_F(OutOfMemory, ACacheInWholeBlocksIsNoFragmentation) {
  as_pytorch(10 * kGiB, 5 * kGiB);
  EXPECT_THAT(explain(failure), says("probably because CUDA graphs"));
  EXPECT_THAT(explain(failure), Not(says("expandable_segments")));
}

TEST_F(OutOfMemory, APileIsBlamedOnlyIfItsMemoryWouldDo) {
  as_pytorch(15 * kGiB, 0).piles = {{{site(4), 3 * kGiB, 20}}};
  EXPECT_THAT(explain(failure), says("20 tensors made at app.cu:4 have probably piled up"));
  failure.tensor = {12 * kGiB};
  EXPECT_THAT(explain(failure), says("one tensor would take 75% of the GPU"));
}

TEST_F(OutOfMemory, APileIsCertainOnlyIfAModelWasCalledRepeatedly) {
  as_pytorch(15 * kGiB, 0).piles = {{{site(4), 9 * kGiB, 20}, true}};
  EXPECT_THAT(explain(failure), says("repeated calls at app.cu:4 have piled up"));
}

TEST_F(OutOfMemory, ALargeRequestWinsOverASmallerPile) {
  as_pytorch(9 * kGiB, 0).piles = {{{site(4), 3 * kGiB, 8}}};
  shortage.free = 7 * kGiB;
  failure.tensor = {9 * kGiB};
  EXPECT_THAT(explain(failure), says("one tensor would take 56% of the GPU"));
  as_pytorch(9 * kGiB, 0).piles = {{{site(4), 9 * kGiB, 8}}};
  failure.tensor = {8 * kGiB};
  EXPECT_THAT(explain(failure), says("piled up"));
}

TEST_F(OutOfMemory, ManyTensorsFromOneLineOfAModelMayBeItsResults) {
  TensorPool& pool = as_pytorch(15 * kGiB, 0);
  pool.in_model = 15 * kGiB;
  EXPECT_THAT(explain(failure), says("| If the model is called in a loop, its results from app.cu:4"));
  pool.lines = {{site(4), 15 * kGiB, 3}};
  EXPECT_THAT(explain(failure), says("| Most of the memory was taken inside the model"));
  pool.lines = {{site(4), 9 * kGiB, 20}, {site(5), 6 * kGiB, 20}};
  EXPECT_THAT(explain(failure), says("| Most of the memory was taken inside the model"));
}

TEST_F(OutOfMemory, TheAsynchronousBackendHasNoSegmentsToExpand) {
  hold(14 * kGiB);
  shortage.by_pytorch = true;
  EXPECT_THAT(explain(failure), says("expandable_segments"));
  failure.described = "cudaMallocAsync";
  EXPECT_THAT(explain(failure), says("| Free or shrink the memory held at app.cu:3"));
}

TEST_F(OutOfMemory, ALimitIsBlamedOnlyIfTheGpuHadRoom) {
  as_pytorch(15 * kGiB, 0);
  failure.tensor = {.bytes = 2 * kGiB, .asked_driver = false};
  EXPECT_THAT(explain(failure), Not(says("limit")));
  failure.tensor = {.bytes = kGiB / 2, .asked_driver = false};
  EXPECT_THAT(explain(failure), says("own memory limit", "Raise the fraction"));
}

}  // namespace
}  // namespace cudatrace::explain
