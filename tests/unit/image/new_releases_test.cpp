// What came after CUDA 13.0, and the advice that depends on a framework's release.
#include <gmock/gmock.h>

#include "builders.h"
#include "driver/errors.h"
#include "image/contents.h"
#include "image/scan.h"
#include "machine/code_problem.h"

namespace cudatrace::testing {
namespace {

using namespace image;
using namespace machine;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// One entry in place of these uncompressed ones, as nvcc --concat writes it.
std::string concatenated(const std::vector<std::string>& entries) {
  std::string members;
  std::string whole;
  for (const std::string& each : entries) {
    const std::string header = patched<std::uint16_t>(each.substr(0, 64), 0x02, 0x101);
    members += patched<std::uint32_t>(header, 0x04, whole.size()) + padded("a_source_name.cu");
    whole += each.substr(64);
  }
  const std::string list =
      bytes_of<std::uint32_t>(entries.size()) + bytes_of<std::uint32_t>(8 + members.size()) + members;
  std::string outer = patched<std::uint16_t>(entry(0x100, 0, 0, 1, whole, kZstd), 0x02, 0x101);
  return patched<std::uint32_t>(outer, 0x04, 64 + list.size()).insert(64, list);
}

const std::string kPacked = fatbin(concatenated({cubin_entry(80), cubin_entry(90, kSpecific, "_Z6hopperv")}));

Finding explain(int code, const std::string& bytes, const Platform& platform) {
  return explain_image_failure({.code = code, .image = read_image(bytes.c_str()), .caller = "/opt/app"},
                               platform);
}

TEST(Releases, PtxNeedsItsOwnDriver) {
  for (const int minor : {3, 4, 5}) {
    const Code code{.kind = Kind::ptx, .target = {80}, .ptx = {9, minor}};
    EXPECT_EQ(judge(code, {90, 13000 + minor * 10}).outcome, Outcome::jit);
    EXPECT_EQ(judge(code, {90, 12990 + minor * 10}).needs_driver, 13000 + minor * 10);
  }
}

TEST(Concatenated, MembersAreJudgedAndUnpackedAlone) {
  const BufferSource source(kPacked);
  Image image = read_images(source).at(0);
  ASSERT_EQ(image.codes.size(), 2);
  EXPECT_EQ(target_name(image.codes[1]), "sm_90a");
  EXPECT_EQ(judge(image, {86, 13050}).outcome, Outcome::native);
  EXPECT_EQ(judge(image, {120, 13050}).outcome, Outcome::none);
  EXPECT_EQ(judge(image, {86, 13000}).outcome, Outcome::unknown);
  EXPECT_THAT(kernel_names(source, {{image.codes[1]}}).value(), ElementsAre("_Z6hopperv"));
}

TEST(Concatenated, AListThatDoesNotAddUpIsUnknown) {
  constexpr std::size_t kCount = kFirstPayload;
  constexpr std::size_t kFirstSize = kCount + 8 + 8;
  for (const std::size_t field : {kCount, kFirstSize}) {
    for (const std::uint32_t value : {0U, 3U, UINT32_MAX}) {
      const std::string bytes = patched(kPacked, field, value);
      EXPECT_EQ(judge(read_images(BufferSource(bytes)).at(0), {120}).outcome, Outcome::unknown);
    }
  }
}

TEST(Concatenated, AnOldDriversRefusalIsNotBlamedOnTheTarget) {
  EXPECT_THAT(explain(209, kPacked, {{0, "H100", 9, 0}, 13000}).fix,
              AllOf(HasSubstr("driver 615"), HasSubstr("without --concat")));
}

TEST(Errors, ALoaderThatIsTooOld) {
  EXPECT_TRUE(driver::is_image_error(227));
  EXPECT_THAT(explain(227, fatbin(cubin_entry(90)), {{0, "H100", 9, 0}, 13040}).summary,
              HasSubstr("format that is newer than the driver (CUDA 13.4)"));
}

TEST(Advice, OldGpusNeedPytorchForCuda126) {
  const CodeOwner torch{.maker = Maker::framework, .package = Package{"torch", "2.11.0"}};
  for (const int built_with : {0, 12080, 12090, 13000}) {
    for (const int gpu : {52, 61, 70})
      EXPECT_THAT(rebuild_advice(torch, {{gpu}}, built_with), HasSubstr("cu126"));
  }
  const CodeOwner jax{.maker = Maker::framework, .package = Package{"jaxlib", "0.7"}};
  EXPECT_THAT(rebuild_advice(jax, {{61}}, 13000), HasSubstr("CUDA 12.9 or older"));
}

TEST(Advice, TritonsVariableDependsOnItsReleaseAndTheGpu) {
  const auto advice = [](int version, int gpu) {
    return rebuild_advice({.maker = Maker::triton, .triton_version = version}, {{gpu}}, 11000);
  };
  for (const auto& [version, gpu] : {std::pair(3050, 120), {3080, 90}, {3090, 89}, {0, 89}})
    EXPECT_THAT(advice(version, gpu), HasSubstr("set TRITON_PTXAS_PATH to"));
  for (const auto& [version, gpu] : {std::pair(3060, 100), {3080, 120}, {3090, 90}})
    EXPECT_THAT(advice(version, gpu), HasSubstr("set TRITON_PTXAS_BLACKWELL_PATH to"));
  EXPECT_THAT(advice(0, 90), HasSubstr("both TRITON_PTXAS_BLACKWELL_PATH and TRITON_PTXAS_PATH"));
}

}  // namespace
}  // namespace cudatrace::testing
