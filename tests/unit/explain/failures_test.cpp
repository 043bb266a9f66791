#include "explain/events.h"
#include "explain/retry.h"
#include "made_up.h"

namespace cudatrace::explain {
namespace {

using driver::Trait;

Failure failed(const std::string& call, int code, driver::Traits traits = {}) {
  return {.call = {.name = call, .code = code, .error = "ERROR"},
          .code = code,
          .traits = traits,
          .described = call,
          .site = site(9),
          .thread = 1};
}

TEST(CaptureBroken, AdvisesAModeForAnotherThread) {
  Failure failure = failed("cudaMallocHost", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  failure.capture = {site(2), 7, CU_STREAM_CAPTURE_MODE_GLOBAL};
  EXPECT_THAT(explain(failure),
              says("on another thread (1) broke the capture begun at app.cu:2", "thread-local mode"));
}

TEST(AddressSpace, IsNotTheGpusMemory) {
  Failure failure = failed("cuMemAddressReserve", CUDA_ERROR_OUT_OF_MEMORY, traits(Trait::reserves));
  failure.bytes = 1UL << 40;
  failure.shortage.emplace();
  EXPECT_THAT(explain(failure), says("1 TiB of address space", "ulimit -v"));
}

TEST(ForkAfterInit, PointsAtTheParentsCall) {
  Failure failure = failed("cudaMalloc", CUDA_ERROR_NOT_INITIALIZED);
  failure.forked_from = 42;
  failure.initialised = site(2);
  EXPECT_THAT(explain(failure), says("parent 42 initialised CUDA at app.cu:2", "spawn"));
  EXPECT_EQ(explain(failure).stack, site(2).stack);
}

TEST(AfterShutdown, IsRoutineForAFramework) {
  Failure failure = failed("cudaFree", CUDA_ERROR_DEINITIALIZED);
  EXPECT_FALSE(is_routine(failure));
  EXPECT_EQ(explain(failure).severity, Severity::warning);
  failure.author = Owner::framework;
  EXPECT_TRUE(is_routine(failure));
}

TEST(MachineVerdict, IsAWarningWhereEveryGpuIsHidden) {
  Failure failure = failed("cuInit", CUDA_ERROR_NO_DEVICE);
  failure.verdict = {FindingId::driver_unavailable, "no GPU", "Get one."};
  EXPECT_EQ(explain(failure).severity, Severity::error);
  failure.visible_devices = " -1";
  EXPECT_EQ(explain(failure).severity, Severity::warning);
}

TEST(BadLaunch, HasOneKeyForEachCauseWhateverItsValues) {
  const auto with = [](const LaunchShape& shape) {
    Failure failure = failed("cuLaunchKernel", CUDA_ERROR_INVALID_VALUE);
    failure.launch = {shape};
    failure.limits = {.grid = {INT_MAX, 65535, 65535}, .threads = 1024};
    return explain(failure);
  };
  const Finding tall = with({{1, 70'000, 1}, {1, 1, 1}});
  EXPECT_THAT(tall, says("grid.y = 70,000, but the limit is 65,535"));
  EXPECT_EQ(tall.repeat_key, with({{1, 1'000'000, 1}, {1, 1, 1}}).repeat_key);
  EXPECT_NE(tall.repeat_key, with({{1, 1, 1}, {2048, 1, 1}}).repeat_key);
}

TEST(BadDevice, TranslatesAPhysicalNumber) {
  Failure failure = failed("cudaSetDevice", CUDA_ERROR_INVALID_DEVICE);
  failure.ordinal = 6;
  failure.device_count = 2;
  failure.visible_devices = "4,6";
  EXPECT_THAT(explain(failure), says("only devices 0 to 1", "Use 1 at app.cu:9"));
}

TEST(NoContext, NamesTheThreadThatHasOne) {
  Failure failure = failed("cuMemAlloc", CUDA_ERROR_INVALID_CONTEXT);
  failure.lacks_context = true;
  failure.context_thread = 7;
  EXPECT_THAT(explain(failure), says("thread 1 has no current", "made on thread 7"));
}

TEST(BadPointer, CountsTheBytesPastTheEnd) {
  Failure failure = failed("cudaMemcpy", CUDA_ERROR_INVALID_VALUE, traits(Trait::copies));
  failure.bytes = 5000;
  failure.pointers = {{.role = CallPointer::Role::source, .where = inside(kMemory, 3000)}};
  EXPECT_THAT(explain(failure), says("its source", "5,000 bytes run 2,000 bytes past its end"));
}

TEST(ApiError, IsRoutineForAFrameworksTrialOfANewAttribute) {
  Failure failure = failed("cuFuncSetAttribute", CUDA_ERROR_INVALID_VALUE);
  failure.attribute = 17;
  EXPECT_THAT(explain(failure), says("cuFuncSetAttribute failed with ERROR (error 1)"));
  EXPECT_FALSE(is_routine(failure));
  failure.caller_owner = Owner::framework;
  EXPECT_TRUE(is_routine(failure));
  failure.attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_FALSE(is_routine(failure));
}

TEST(Retry, NeedsTheSameGpuAndAPlausibleSize) {
  const auto request = [](std::uint64_t bytes, int device = 0, std::uint64_t result = 8) {
    return Attempt{.call = "cudaMalloc",
                   .traits = traits(Trait::allocates),
                   .result = result,
                   .device = device,
                   .bytes = bytes};
  };
  const Attempt first = request(8UL << 30);
  EXPECT_EQ(describe_retry(first, request(8UL << 30, 0, 16)), "a retry got 8 GiB");
  EXPECT_EQ(describe_retry(first, request(2UL << 30)), "a retry got 2 GiB");
  for (const Attempt& other :
       {request(2UL << 30, 0, 16), request(4096), request(8UL << 30, 1), request(9UL << 30)})
    EXPECT_EQ(describe_retry(first, other), "");
}

TEST(Retry, OfAFrameworkIsForTheSameLineAndBeforeItGivesUp) {
  const auto request = [](std::uint64_t bytes, std::uint64_t line) {
    return Attempt{.call = "cudaMalloc",
                   .traits = traits(Trait::allocates),
                   .bytes = bytes,
                   .raised = true,
                   .call_site = line};
  };
  Attempt first = request(8UL << 30, 12);
  EXPECT_EQ(describe_retry(first, request(2UL << 30, 12)), "a retry got 2 GiB");
  EXPECT_EQ(describe_retry(first, request(2UL << 30, 15)), "");
  first.given_up = true;
  EXPECT_EQ(describe_retry(first, request(8UL << 30, 12)), "");
}

TEST(Hang, AdvisesByWhatIsStuck) {
  EXPECT_THAT(hang(StuckWork{.stuck = {MadeUp("ncclDevKernel_AllReduce()").work()}, .seconds = 61}),
              says("has not finished after 61 s", "every rank reaches the collective at app.cu:9"));
  EXPECT_THAT(
      hang(StuckCall{{1, "cuModuleLoad"}, 61, false, JitCache{"cache", true, 95, 100}, "lib/libops.so"}),
      says("compiling PTX from libops.so", "Raise CUDA_CACHE_MAXSIZE"));
}

TEST(CaptureEscaped, IsAWarningOnlyOnTheDefaultStream) {
  Escape escape{MadeUp("add()").work()};
  EXPECT_EQ(capture_escaped(escape).severity, Severity::note);
  escape.on_default_stream = true;
  EXPECT_THAT(capture_escaped(escape), says("add ran at once on the default stream", "launch at app.cu:9"));
}

TEST(StaleError, ClearsTheKernel) {
  EXPECT_THAT(stale_error({failed("cudaHostUnregister", 713), "libcudart.so", "cudaGetLastError", site(12),
                           "healthy()"}),
              says("cudaHostUnregister left behind at app.cu:9; the kernel healthy is not at fault"));
}

TEST(EnvAfterInit, GivesBothValues) {
  EXPECT_THAT(env_after_init({"CUDA_VISIBLE_DEVICES", std::nullopt, "1", site(2)}),
              says("from unset to \"1\"", "before app.cu:2 runs"));
}

}  // namespace
}  // namespace cudatrace::explain
