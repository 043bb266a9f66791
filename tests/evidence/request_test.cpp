// From a call's own structs to its finding, without a driver.
#include <cuda.h>
#include <driver_types.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "evidence/request.h"
#include "explain/explain.h"
#include "image/ptx.h"
#include "state/ledger.h"
#include "state/resources.h"

namespace cudatrace::evidence {
namespace {

using testing::HasSubstr;

constexpr std::size_t kPage = 4096;
constexpr std::string_view kVague = "failed with";

std::uint64_t at(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::string summary(const std::string& call, int code, const std::vector<Given>& arguments) {
  explain::Failure failure{.call = {.name = call, .code = code}, .code = code, .described = call};
  failure.requests = read_requests(call, arguments, code);
  return explain::explain(failure).summary;
}

TEST(Request, BlamesARuleOnlyWithItsError) {
  static char data[kPage];
  cudaMemcpy3DParms box{};
  box.srcPtr = {data, 100, 100, 8};
  box.dstPtr = {data, 512, 100, 8};
  box.extent = {400, 8, 1};
  EXPECT_THAT(summary("cudaMemcpy3D", cudaErrorInvalidPitchValue, {{"p", at(&box)}}),
              HasSubstr("srcPtr.pitch is 100, but it must be at least 400 (extent.width)"));
  EXPECT_THAT(summary("cudaMemcpy3D", cudaErrorNotSupported, {{"p", at(&box)}}), HasSubstr(kVague));
  box.srcPtr.pitch = 400;
  EXPECT_THAT(summary("cudaMemcpy3D", cudaErrorInvalidPitchValue, {{"p", at(&box)}}), HasSubstr(kVague));
}

TEST(Request, SurvivesAStructThatCannotBeRead) {
  auto* pages = static_cast<char*>(mmap(nullptr, 2 * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, kPage, PROT_NONE);
  for (const std::uint64_t address : {std::uint64_t{0}, std::uint64_t{8}, at(pages + kPage - 8)}) {
    EXPECT_THAT(summary("cuMemcpy2D", CUDA_ERROR_INVALID_VALUE, {{"pCopy", address}}),
                HasSubstr("but it must point to the host's memory"));
  }
  munmap(pages, 2 * kPage);
}

TEST(Request, ReadsABoundedPartOfABatch) {
  const std::vector<std::uint64_t> words(100'000, kPage);
  const std::vector<Given> arguments = {{"dsts", at(words.data())},
                                        {"srcs", at(words.data())},
                                        {"sizes", at(words.data())},
                                        {"count", UINT64_MAX}};
  EXPECT_EQ(read_requests("cuMemcpyBatchAsync", arguments, CUDA_ERROR_INVALID_VALUE).size(), 257);
}

TEST(Request, SizesThatOverflowStillRunPastTheEnd) {
  constexpr std::uint64_t kDevice = 0x7e00'0000'0000;
  state::add_allocation({kDevice, kPage});
  EXPECT_THAT(summary("cudaMemset2D", cudaErrorInvalidValue,
                      {{"devPtr", kDevice}, {"pitch", 1 << 20}, {"width", 16}, {"height", (1ULL << 44) + 1}}),
              HasSubstr("past its end"));
  state::free_allocations(kDevice, 1, state::next_tick(), StackId::none);
}

TEST(Request, KnowsHowAnArrayWasMade) {
  cudaResourceDesc resource{cudaResourceTypeArray};
  resource.res.array.array = reinterpret_cast<cudaArray_t>(64);
  const std::vector<Given> arguments = {{"pSurfObject", at(&resource)}, {"pResDesc", at(&resource)}};
  EXPECT_THAT(summary("cudaCreateSurfaceObject", cudaErrorInvalidValue, arguments), HasSubstr(kVague));
  state::arrays.add(64, {8, 8, 0, CU_AD_FORMAT_FLOAT, 1});
  EXPECT_THAT(summary("cudaCreateSurfaceObject", cudaErrorInvalidValue, arguments),
              HasSubstr("without cudaArraySurfaceLoadStore"));
  state::arrays.remove(64);
}

TEST(Request, NamesBothGpusOfAPeerAccess) {
  const std::vector<Given> arguments = {{"peerDevice", 3}, {"flags", 0}};
  EXPECT_THAT(summary("cudaDeviceEnablePeerAccess", cudaErrorPeerAccessUnsupported, arguments),
              HasSubstr("no direct path from GPU 0 to GPU 3"));
  EXPECT_THAT(summary("cudaDeviceEnablePeerAccess", cudaErrorPeerAccessAlreadyEnabled, arguments),
              HasSubstr("from GPU 0 to GPU 3 is enabled already"));
  EXPECT_THAT(summary("cudaDeviceEnablePeerAccess", cudaErrorTooManyPeers, arguments),
              HasSubstr("more peers"));
}

TEST(Request, FindsAStringBehindAPointerToIt) {
  const std::string name = "gain";
  for (const char* text : {"gain", name.c_str()}) {
    EXPECT_THAT(summary("cudaMemcpyToSymbol", cudaErrorInvalidSymbol, {{"symbol", at(&text)}}),
                HasSubstr("is the string \"gain\""));
  }
}

TEST(PtxVariables, AreDeclarationsAndNotAccesses) {
  EXPECT_THAT(image::ptx_variables(".visible .global .attribute(.managed) .align 4 .u32 count = 1;\n"
                                   ".const .align 8 .b8 table[64];\n"
                                   ".entry f() { ld.global.u32 %r, [count]; }"),
              testing::ElementsAre("count", "table"));
}

}  // namespace
}  // namespace cudatrace::evidence
