// Seeded properties of the readers, over random files and random damage.
#include <random>

#include <gtest/gtest.h>

#include "builders.h"
#include "image/contents.h"
#include "image/scan.h"
#include "image/survey.h"
#include "machine/code_check.h"

namespace cudatrace::testing {
namespace {

using namespace image;

class Sample {
 public:
  explicit Sample(unsigned seed) : random_(seed) {
    std::string fatbins;
    for (std::size_t count = 1 + below(4); count > 0; --count) {
      std::string entries;
      const std::string kernel = below(4) == 0 ? "" : kKernel;
      for (std::size_t left = 1 + below(3); left > 0; --left) entries += random_entry(kernel);
      fatbins += fatbin(entries) + std::string(8 * below(3), '\0');
    }
    bytes = library(fatbins);
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }
  int capability() { return std::array{75, 80, 86, 90, 100, 103, 120}.at(below(7)); }

  std::string bytes;
  std::vector<std::string> targets;

 private:
  std::string random_entry(const std::string& kernel) {
    const int number = capability();
    const bool specific = number >= 90 && below(3) == 0;
    const bool is_ptx = !kernel.empty() && below(3) == 0;
    const std::uint64_t flags =
        std::array<std::uint64_t, 3>{0, kLz4, kZstd}.at(below(3)) | (specific ? kSpecific : 0);
    targets.push_back((is_ptx ? "compute_" : "sm_") + std::to_string(number) + (specific ? "a" : ""));
    return is_ptx ? ptx_entry(number, 8, below(9), flags) : cubin_entry(number, flags, kernel);
  }

  std::mt19937 random_;
};

TEST(Properties, WhatIsWrittenIsRead) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Sample sample(seed);
    const BufferSource source(sample.bytes);
    Survey survey(source);
    survey.examine_all();
    std::vector<std::string> targets;
    for (const Image& image : survey.images()) {
      for (const Code& code : image.codes) targets.push_back(target_name(code) + code.damage + image.damage);
    }
    ASSERT_EQ(targets, sample.targets) << "seed " << seed;
  }
}

TEST(Properties, EveryTruncationIsNoticed) {
  for (const std::string& whole :
       {Sample(1).bytes, fatbin(cubin_entry(80) + ptx_entry(80, 7, 0, kZstd)), cubin(80)}) {
    for (std::size_t length = 4; length < whole.size(); ++length) {
      const auto images = read_images(BufferSource(Bytes(whole).substr(0, length)));
      ASSERT_EQ(images.size(), 1) << length;
      ASSERT_EQ(judge(images[0], {80}).obstacle, Obstacle::damage) << length;
    }
  }
}

TEST(Properties, DamageNeverLeadsOutsideTheFile) {
  constexpr std::uint64_t kAwkward[] = {0,         1, 63, 0x7fffffff, 0xffffffff, 1ULL << 63, UINT64_MAX - 63,
                                        UINT64_MAX};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    Sample sample(seed);
    for (std::size_t count = 1 + sample.below(4); count > 0; --count) {
      const std::size_t offset = sample.below(sample.bytes.size() / 4 - 1) * 4;
      sample.bytes = patched(sample.bytes, offset, kAwkward[sample.below(std::size(kAwkward))]);
    }
    const BufferSource source(sample.bytes);
    Survey survey(source);
    survey.examine_all();
    ASSERT_LE(survey.assess({sample.capability(), 12040}).total(), survey.images().size());
    for (const Image& image : survey.images()) {
      for (const Code& code : image.codes) {
        ASSERT_TRUE(!code.damage.empty() || fits(code.offset, code.stored_size, source.size()))
            << "seed " << seed;
      }
    }
  }
}

TEST(Properties, ANewerDriverNeverRunsLess) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Sample sample(seed);
    const BufferSource source(sample.bytes);
    Survey survey(source);
    const int gpu = sample.capability();
    std::size_t before = 0;
    for (const Release& release : releases()) {
      const Assessment found = survey.assess({gpu, release.version});
      ASSERT_GE(found.native + found.jit, before) << "seed " << seed;
      before = found.native + found.jit;
    }
  }
}

TEST(Properties, ThePreloadWarnsExactlyWhereInspectSaysNotAtAll) {
  const Folder folder;
  for (unsigned seed = 0; seed < 300; ++seed) {
    Sample sample(seed);
    const int gpu = sample.capability();
    const int driver = 12000 + 10 * static_cast<int>(sample.below(10));
    const BufferSource source(sample.bytes);
    const auto quick = machine::check_file(folder.write("libsample.so", sample.bytes),
                                           {{0, "GPU", gpu / 10, gpu % 10}, driver});
    ASSERT_EQ(quick.warning.has_value(), Survey(source).assess({gpu, driver}).verdict() == Verdict::none)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace cudatrace::testing
