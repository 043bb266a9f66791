#include "made_up.h"

namespace cudatrace::explain {
namespace {

using driver::Fate;
using driver::Object;
using driver::Trait;

Failure given(std::vector<Handle> handles, int code = CUDA_ERROR_INVALID_HANDLE, driver::Traits traits = {}) {
  Failure failure{
      .call = {.name = "call", .code = code}, .code = code, .traits = traits, .described = "call"};
  failure.site = site(9);
  failure.earlier.handles = std::move(handles);
  return failure;
}

Handle ended(Object kind, Fate fate, unsigned line = 5) {
  return {.kind = kind, .fate = fate, .made = site(3), .ended = site(line)};
}

Handle in_context(Object kind, std::uint64_t context, int device, bool implied = false) {
  return {kind, Fate::alive, 16, implied, context, device, site(3)};
}

TEST(BadHandle, SuspectsACopyWhereOneLineDestroysTwice) {
  EXPECT_THAT(explain(given({ended(Object::event, Fate::destroyed, 9)}, 400, traits(Trait::destroys))),
              says("already destroyed at app.cu:9", "copy of the owner"));
}

TEST(BadHandle, PrefersWhatWasSeenToWhatWasNot) {
  const Handle unseen{Object::stream, Fate::unseen, 0x10};
  EXPECT_THAT(explain(given({unseen, ended(Object::event, Fate::reset)})),
              says("its event", "reset at app.cu:5"));
  EXPECT_THAT(explain(given({unseen})), says("0x10 was probably never created"));
  EXPECT_EQ(explain(given({unseen}, CUDA_ERROR_INVALID_VALUE)).id, FindingId::api_error);
  EXPECT_EQ(explain(given({{Object::stream, Fate::unknown, 0x10}})).id, FindingId::api_error);
}

TEST(BadHandle, BlamesAnotherGpuOnlyWhereTheCallMinds) {
  const std::vector handles = {in_context(Object::stream, 1, 1), in_context(Object::context, 2, 0, true)};
  EXPECT_THAT(explain(given(handles, 400, traits(Trait::launches, Trait::needs_one_context))),
              says("belongs to GPU 1, but the current context is on GPU 0", "create the stream at app.cu:3"));
  EXPECT_EQ(explain(given(handles, 400, traits(Trait::needs_one_context))).id, FindingId::api_error);
}

TEST(BadHandle, IsNoLazyStartUnlessItIsTheContext) {
  Failure failure = given({ended(Object::context, Fate::reset)}, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  failure.caller_has_runtime = true;
  EXPECT_TRUE(is_routine(failure));
  failure.earlier.handles.push_back(ended(Object::event, Fate::reset));
  EXPECT_FALSE(is_routine(failure));
}

TEST(LostMemory, PointsAtTheReset) {
  Failure failure = given({}, CUDA_ERROR_INVALID_VALUE, traits(Trait::copies));
  failure.pointers = {{CallPointer::Role::source, false, freed(kMemory, 256)}};
  failure.pointers[0].where.block.ended_with_context = true;
  EXPECT_THAT(explain(failure), says("its source", "made at app.cu:3", "Move the reset at app.cu:5"));
}

TEST(CaptureOrder, ListsEachUnjoinedBranchAndPointsAtTheFirst) {
  Failure failure = given({}, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  failure.capture = {site(2)};
  failure.earlier.capture.unjoined = {{site(3), 0x10, "void prefetch(int)", true, site(4)},
                                      {site(5), 0x20, "cudaMemcpyAsync", false, site(6)}};
  const Finding finding = explain(failure);
  EXPECT_THAT(finding,
              says("prefetch, queued at app.cu:4 on stream 0x10", "1 more branch", "After app.cu:4"));
  EXPECT_EQ(finding.stack, site(4).stack);
  EXPECT_THAT(finding.related, testing::Contains(testing::Field(&Related::stack, site(6).stack)));
}

TEST(CaptureBroken, SuspectsTheCollectorOnlyOfADestructorUnderPython) {
  Failure failure = given({}, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  failure.capture = {site(2)};
  failure.earlier.capture.destructor = "~CUDAGraph";
  EXPECT_THAT(explain(failure), testing::AllOf(says("~CUDAGraph"), testing::Not(says("gc.collect"))));
  failure.earlier.capture.in_python = true;
  EXPECT_THAT(explain(failure), says("gc.collect() before the capture at app.cu:2"));
}

TEST(StreamRace, BlamesOnlyARivalForTheBufferWithTheBadValue) {
  MadeUp fault("void gather(long const*, long*)");
  fault.buffer<long>(kMemory, {1, 1L << 36})
      .buffer<long>(kMemory + 4096, {0, 0})
      .page(kMemory + 4096 + (8L << 36));
  const Work fill{
      .kind = WorkKind::kernel, .queued = site(7), .stream = "stream 0x10", .code = {"void fill()"}};
  fault.candidates[0].rivals = {{fill, fault.work().pointers[1]}};
  EXPECT_THAT(fault.finding(), testing::Not(says("fill")));
  fault.candidates[0].rivals = {{fill, fault.work().pointers[0]}};
  EXPECT_THAT(fault.finding(),
              says("fill, queued at app.cu:7 on stream 0x10, may have been writing argument 1",
                   "with an event; if not, keep that index"));
}

}  // namespace
}  // namespace cudatrace::explain
