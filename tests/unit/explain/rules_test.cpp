// What the recordings in tests/recorded/refusals cannot show: when these explainers must not answer.
#include "driver/errors.h"
#include "made_up.h"

namespace cudatrace::explain {
namespace {

Failure refused(const std::string& call, int code, std::map<std::string, Field> fields = {}) {
  Failure failure{.call = {.name = call, .code = code, .error = "ERROR"},
                  .code = code,
                  .described = call,
                  .site = site(9)};
  failure.requests = {{call, std::move(fields)}};
  return failure;
}

Failure lookup(const std::string& asked, std::map<std::string, std::string> names) {
  Failure failure = refused("cuModuleGetFunction", CUDA_ERROR_NOT_FOUND,
                            {{"name", {.text = asked}}, {"demangled", {.text = asked}}});
  failure.is_answer = true;
  failure.requests.front().names = std::move(names);
  return failure;
}

TEST(LocalMemory, IsBlamedOnlyIfItMustGrowAndCannot) {
  Failure failure = refused("cudaLaunchKernel", CUDA_ERROR_OUT_OF_MEMORY);
  failure.kernel = "roomy(float*)";
  failure.launch.emplace();
  failure.limits = {
      .multiprocessors = 100, .kernel_local_bytes = 8192, .resident_threads = 2048, .stack_bytes = 1024};
  failure.shortage = {.free = 1 << 30, .total = 80UL << 30};
  EXPECT_THAT(explain(failure),
              says("8,192 bytes of local memory for each of the 204,800 threads", "Leave 1.56 GiB free"));
  failure.limits.stack_bytes = 8192;
  EXPECT_FALSE(local_memory(failure));
  failure.limits.stack_bytes = 1024;
  failure.shortage->free = 2UL << 30;
  EXPECT_FALSE(local_memory(failure));
}

TEST(PoolLimit, IsBlamedOnlyIfTheRequestPassesIt) {
  Failure failure = refused("cudaMallocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY,
                            {{"pool.most", {.value = 4096}}, {"pool.used", {.value = 3072}}});
  failure.shortage.emplace();
  failure.bytes = 2048;
  EXPECT_THAT(explain(failure), says("maxSize is 4 KiB, with 3 KiB in use"));
  failure.bytes = 1024;
  EXPECT_FALSE(pool_limit(failure));
}

TEST(NotAKernel, LeavesARegisteredKernelToOthers) {
  Failure failure = refused("cudaLaunchKernel", driver::kInvalidDeviceFunction,
                            {{"host_function", {.value = 4096, .variable = "helper(int)"}}});
  EXPECT_THAT(explain(failure), says("helper is no __global__ function"));
  failure.kernel = "helper(int)";
  EXPECT_FALSE(not_a_kernel(failure));
}

TEST(BadArgument, PrefersTheInstanceThatWasAskedFor) {
  const Failure failure = lookup("fill<int>", {{"_Z4fillIfEvPT_", "void fill<float>(float*)"},
                                               {"_Z4fillIiEvPT_", "void fill<int>(int*)"}});
  EXPECT_THAT(explain(failure), says("the nearest is _Z4fillIiEvPT_", "nvrtcGetLoweredName"));
}

TEST(BadArgument, TakesOnlyAMangledTwinOrASlipForMoreThanAProbe) {
  EXPECT_FALSE(is_routine(lookup("add_row", {{"add_rows", "add_rows"}})));
  EXPECT_TRUE(is_routine(lookup("scan_v2", {{"scan_v1", "scan_v1"}})));
  EXPECT_FALSE(is_routine(lookup("halve", {{"_Z5halvePf", "halve(float*)"}})));
  EXPECT_TRUE(is_routine(lookup("halve_v2", {{"_Z5halvePf", "halve(float*)"}})));
}

TEST(BadArgument, SaysProbablyOfASymbolWithoutAKnownSize) {
  const Failure failure = refused("cudaMemcpyToSymbol", CUDA_ERROR_INVALID_VALUE,
                                  {{"symbol", {"symbol", 4096, Placement{Placement::Kind::host}}},
                                   {"count", {"count", 128}},
                                   {"offset", {"offset", 0}}});
  EXPECT_THAT(explain(failure), says("probably because count is 128, but the symbol is smaller"));
}

}  // namespace
}  // namespace cudatrace::explain
