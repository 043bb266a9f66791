#include <cmath>

#include "made_up.h"

namespace cudatrace::explain {
namespace {

using testing::Not;

MadeUp bad_row(Operation operation) {
  MadeUp fault("vectorized_gather_kernel<16, long>(char*, char*, long*, int, long, long)");
  fault.pointer({}).pointer({}).buffer<long>(kMemory, {1, 12}).value(2).value(64L).value(10L);
  fault.assertion("ind < ind_dim_size").work().operation = std::move(operation);
  return fault;
}

Finding capture_broken_by(std::vector<std::string> names, int thread = 1) {
  Failure failure{.code = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, .site = site(9), .thread = 1};
  failure.capture = {site(2), thread, CU_STREAM_CAPTURE_MODE_GLOBAL};
  failure.operation.names = std::move(names);
  return explain(failure);
}

TEST(Operation, IsNamedAndChoosesTheAdvice) {
  const Finding finding = bad_row({{"embedding", "index_select"}}).finding();
  EXPECT_EQ(finding.operation, "embedding");
  EXPECT_THAT(finding, says("10 rows, in embedding (error", "resize the embedding table"));
  EXPECT_THAT(bad_row({{"index_select"}}).finding(), Not(says("embedding")));
}

TEST(Operation, InBackwardPointsAtTheForwardLine) {
  const Finding finding = bad_row({.node = "GatherBackward0", .forward = site(9)}).finding();
  EXPECT_THAT(finding, says("in GatherBackward0, the backward of app.cu:9", "overwritten before backward()"));
  EXPECT_EQ(finding.related.front().role, "forward at");
}

TEST(Operation, InCodeThatBackwardCallsKeepsThatCodesLine) {
  EXPECT_THAT(bad_row({.node = "MulBackward0", .forward = site(4), .recomputes = true}).finding(),
              says("while recomputing a checkpoint for MulBackward0", "Keep the indices at app.cu:9"));
}

TEST(Operation, TellsSuspectsApart) {
  MadeUp fault("first");
  fault.add("second").work().operation = {.node = "MulBackward0", .forward = site(4)};
  EXPECT_THAT(fault.finding().suspects,
              testing::Contains(testing::Field(
                  &Suspect::text, testing::StartsWith("second, in MulBackward0, the backward of app.cu:4"))));
}

TEST(Sampler, NamesTheTensorThatItsCheckReduced) {
  MadeUp reduction("reduce_kernel<float>(ReduceOp)");
  reduction.value(std::array{4, 3, 1}).work().pointers = {{0, 8, inside(kMemory, 12)}};
  MadeUp fault("_assert_async_cuda_kernel<bool>(bool const*)");
  fault.pointer({}).assertion("probability tensor contains either `inf`, `nan` or element < 0");
  fault.buffers = {{kMemory, bytes_of<float>({0.5F, NAN, 0.5F})}};
  fault.candidates.front().before = {reduction.work()};
  EXPECT_THAT(fault.finding(),
              says("a probability of NaN, from the tensor made at app.cu:3", "reach app.cu:3"));
}

TEST(TorchCapture, AdvisesOnlyWhatFitsTheOperation) {
  EXPECT_EQ(capture_broken_by({"equal", "_local_scalar_dense"}).fix,
            "Move the line at app.cu:9 out of the capture.");
  EXPECT_THAT(capture_broken_by({"linalg_inv", "_local_scalar_dense"}), says("_ex"));
}

TEST(TorchCapture, SaysWhyTheOperationWaits) {
  EXPECT_THAT(
      capture_broken_by({"index", "nonzero"}),
      says("boolean indexing (nonzero) broke the capture begun at app.cu:2", "At app.cu:9", "torch.where"));
  EXPECT_THAT(capture_broken_by({"item", "_local_scalar_dense"}), says("reading a tensor's value"));
}

TEST(TorchCapture, LeavesAnotherThreadsCallAlone) {
  EXPECT_THAT(capture_broken_by({"item"}, 7), says("another thread"));
}

}  // namespace
}  // namespace cudatrace::explain
