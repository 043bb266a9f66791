#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "builders.h"
#include "image/contents.h"
#include "image/elf.h"
#include "image/ptx.h"
#include "image/scan.h"
#include "image/survey.h"

namespace cudatrace::testing {
namespace {

using namespace image;
using Names = std::vector<std::string>;

std::vector<Image> images_of(const std::string& bytes) { return read_images(BufferSource(bytes)); }

Verdict verdict_of(const std::string& bytes, const Host& host) {
  const BufferSource source(bytes);
  return Survey(source).assess(host).verdict();
}

TEST(Elf, ReadsThisProgram) {
  const auto elf = Elf::open("/proc/self/exe");
  ASSERT_TRUE(elf);
  const Names needed = elf->dynamic().needed;
  EXPECT_EQ(std::count(needed.begin(), needed.end(), "libc.so.6"), 1);
  EXPECT_EQ(elf->build_id().size(), 40);
  int mains = 0;
  elf->for_each_symbol(SHT_SYMTAB,
                       [&](const Symbol& symbol) { mains += symbol.name == "main" && symbol.defined; });
  EXPECT_EQ(mains, 1);
}

TEST(Elf, RefusesWhatIsNotElf) {
  EXPECT_FALSE(Elf::open("/"));
  EXPECT_FALSE(Elf::open("/dev/null"));
  EXPECT_FALSE(Elf::parse(patched<char>(elf_file({}), EI_CLASS, ELFCLASS32)));
}

TEST(Fatbin, DescribesItsEntries) {
  const auto images =
      images_of(fatbin(cubin_entry(90, kSpecific | kZstd) + ptx_entry(100, 8, 8, kFamily | kLz4)));
  ASSERT_EQ(images.size(), 1);
  const std::vector<Code>& codes = images[0].codes;
  ASSERT_EQ(codes.size(), 2);
  EXPECT_EQ(target_name(codes[0]), "sm_90a");
  EXPECT_EQ(codes[0].compression, Compression::zstd);
  EXPECT_EQ(target_name(codes[1]), "compute_100f");
  EXPECT_EQ(codes[1].ptx, (PtxVersion{8, 8}));
}

TEST(Fatbin, SkipsPaddingBetweenContainers) {
  const std::string one = fatbin(cubin_entry(80));
  const auto images = images_of(library(one + std::string(4096, '\0') + one + std::string(8, '\0')));
  ASSERT_EQ(images.size(), 2);
  EXPECT_EQ(images[1].damage, "");
}

TEST(Fatbin, ListsKernelsUnderEveryCompression) {
  for (const std::uint64_t flags : {std::uint64_t{0}, kLz4, kZstd}) {
    for (const std::string& bytes : {fatbin(cubin_entry(80, flags)), fatbin(ptx_entry(80, 7, 0, flags))}) {
      EXPECT_EQ(kernel_names(BufferSource(bytes), images_of(bytes).at(0)), Names{kKernel});
    }
  }
}

TEST(Fatbin, UnknownKindsAndFlagsGiveUnknown) {
  EXPECT_EQ(verdict_of(fatbin(cubin_entry(75) + entry(64, 90, 1, 0, "?", 0)), {90}), Verdict::unknown);
  EXPECT_EQ(verdict_of(fatbin(cubin_entry(75, 1ULL << 40)), {90}), Verdict::unknown);
  EXPECT_EQ(verdict_of(patched<std::uint16_t>(fatbin(cubin_entry(75)), 4, 2), {90}), Verdict::unknown);
}

TEST(Fatbin, SaysWhichSizeIsWrong) {
  const std::string packed = fatbin(cubin_entry(80, kZstd));
  const std::pair<std::string, const char*> cases[] = {
      {patched(packed, 8, UINT64_MAX), "a fatbin claims 18,446,744,073,709,551,615 bytes"},
      {patched(packed, kFirstEntry + 4, 0U), "claims a header of 0 bytes"},
      {patched(packed, kFirstEntry + 8, UINT64_MAX - 63), "entry 1 of a fatbin claims"},
      {patched(packed, kFirstEntry + 0x10, UINT32_MAX), "of compressed data"},
      {patched(packed, kFirstEntry + 0x38, UINT64_MAX), "claims to unpack to"},
      {patched(packed, kFirstEntry + 0x38, std::uint64_t{200} << 20), "does not unpack"},
      {patched(fatbin(cubin_entry(80)), kFirstPayload + 58, 0U), "headers of 0 bytes instead of 64"},
  };
  for (const auto& [bytes, expected] : cases) {
    const BufferSource source(bytes);
    Survey survey(source);
    survey.examine_all();
    const Assessment found = survey.assess({80});
    ASSERT_EQ(found.verdict(), Verdict::none) << expected;
    EXPECT_TRUE(contains(found.nearest_miss()->damage(), expected)) << found.nearest_miss()->damage();
  }
}

TEST(Survey, LinkStubsCountNeitherWay) {
  EXPECT_EQ(verdict_of(library(link_stub(75)), {90}), Verdict::no_kernels);
  EXPECT_EQ(verdict_of(library(link_stub(75) + fatbin(ptx_entry(75, 7, 0))), {90}), Verdict::jit);
  EXPECT_EQ(verdict_of(library(link_stub(90) + fatbin(cubin_entry(75))), {90}), Verdict::none);
}

TEST(Survey, JudgesEachImage) {
  const std::string bytes = library(fatbin(cubin_entry(80)) + fatbin(cubin_entry(80) + cubin_entry(90)));
  EXPECT_EQ(verdict_of(bytes, {86}), Verdict::native);
  EXPECT_EQ(verdict_of(bytes, {90}), Verdict::partial);
  EXPECT_EQ(verdict_of(bytes, {75}), Verdict::none);
}

TEST(Survey, FindsTheToolkitOfCompressedCubins) {
  EXPECT_EQ(verdict_of(library(fatbin(cubin_entry(80, kLz4))), {80, 11080}), Verdict::none);
}

TEST(Survey, PrelinkPtxLeavesTheVerdictOpen) {
  const std::string bytes = library(fatbin(cubin_entry(80)), fatbin(cubin_entry(80) + ptx_entry(80, 7, 0)));
  EXPECT_EQ(verdict_of(bytes, {80}), Verdict::native);
  EXPECT_EQ(verdict_of(bytes, {90}), Verdict::unknown);
  EXPECT_EQ(verdict_of(bytes, {75}), Verdict::none);
}

TEST(Ptx, SkipsCommentsOfAnyLength) {
  for (std::size_t length = 950; length < 1050; ++length) {
    const std::string text = "\xEF\xBB\xBF/* .version 1.0" + std::string(length, '*') +
                             "/\r\n.version 8.4\r\n.target sm_100a, debug\r\n";
    const auto code = read_ptx(BufferSource(text));
    ASSERT_TRUE(code) << length;
    EXPECT_EQ(code->ptx, (PtxVersion{8, 4}));
    EXPECT_EQ(target_name(*code), "compute_100a");
  }
  EXPECT_FALSE(read_ptx(BufferSource("// .version 8.4\nint main() {}")));
}

TEST(Ptx, BracesInCommentsAndStringsAreNoDamage) {
  EXPECT_EQ(ptx_damage(ptx("8.0", "sm_80") + "// {\n.file 1 \"a{(.cu\"\n"), "");
  EXPECT_NE(ptx_damage(".version 8.0\n.target sm_80\n.entry k() { re"), "");
}

TEST(Memory, FollowsWrappersAndSurvivesBadPointers) {
  const std::string linked = fatbin(cubin_entry(80));
  const std::string part = fatbin(ptx_entry(80, 7, 0));
  const void* parts[] = {part.data(), nullptr};
  struct {
    std::uint32_t magic = 0x466243B1;
    std::uint32_t version = 2;
    const void* fatbin;
    const void* parts;
  } wrapper{.fatbin = linked.data(), .parts = parts};
  const auto images = read_images_at(&wrapper);
  ASSERT_EQ(images.size(), 2);
  EXPECT_TRUE(images[1].prelink);

  wrapper.fatbin = wrapper.parts = reinterpret_cast<const void*>(8);
  EXPECT_NE(read_images_at(&wrapper).at(0).damage, "");
  EXPECT_TRUE(read_images_at(nullptr).empty());
}

TEST(Memory, StopsAtAnUnreadablePage) {
  const std::size_t page = getpagesize();
  auto* memory =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + page, page, PROT_NONE);
  for (const std::string& whole : {fatbin(cubin_entry(80)), cubin(80), ptx("7.0", "sm_80")}) {
    for (std::size_t length = 1; length <= whole.size(); ++length) {
      char* start = memory + page - length;
      whole.copy(start, length);
      const auto images = read_images_at(start);
      if (length == whole.size()) {
        EXPECT_LE(judge(images.at(0), {80}).outcome, Outcome::jit);
      }
    }
  }
  munmap(memory, 2 * page);
}

}  // namespace
}  // namespace cudatrace::testing
