// What the writer writes, the reader reads; and no damage to it goes unnoticed.
#include <filesystem>
#include <fstream>
#include <random>

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "snapshot/reader.h"
#include "snapshot/writer.h"

namespace {

struct StagedDisk {
  std::uint64_t blocks = 0;  // of one byte; 0 is a file system that does not tell
  std::uint64_t free = 0;
  int error_of_close = 0;
} disk;

}  // namespace

extern "C" int __real_close(int descriptor);

extern "C" int __wrap_close(int descriptor) {
  const int result = __real_close(descriptor);
  if (disk.error_of_close == 0) return result;
  errno = disk.error_of_close;
  return -1;
}

extern "C" int __wrap_fstatvfs(int /*descriptor*/, struct statvfs* into) {
  *into = {.f_frsize = 1, .f_blocks = disk.blocks, .f_bavail = disk.free};
  return 0;
}

namespace cudatrace::snapshot {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr std::uint64_t kBase = 0x7e0000000000;
constexpr std::uint64_t kMib = 1 << 20;

char byte_at(std::uint64_t address) { return static_cast<char>(address * 0x9e3779b97f4a7c15 >> 56); }

std::size_t read_all(std::uint64_t address, std::span<std::byte> into) {
  for (std::byte& each : into) each = static_cast<std::byte>(byte_at(address++));
  return into.size();
}

class Format : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "snapshots-XXXXXX";
    root_ = mkdtemp(name.data());
    folder_ = root_ / "new" / "snapshots";
  }
  void TearDown() override {
    disk = {};
    fs::remove_all(root_);
  }

  Written save(const ReadMemory& memory = read_all, const Progress& progress = {}) {
    return write(folder_, "host-1", snapshot_, memory, progress);
  }

  static Snapshot load(const std::string& path) {
    Snapshot loaded = read(path);
    std::uint64_t wrong = 0;
    read_memory(path, loaded, [&](std::uint64_t address, std::span<char> piece) {
      for (const char each : piece) wrong += each != byte_at(address++);
    });
    EXPECT_EQ(wrong, 0);
    return loaded;
  }

  fs::path root_;
  fs::path folder_;
  Snapshot snapshot_{.origin = {.program = "caf\xe9", .rank = 3, .time = 1'800'000'000},
                     .fault = {.error = 700, .address = UINT64_MAX},
                     .limits = {{0, 4096}},
                     .modules = {{"a.so",
                                  std::string("cu\0bin", 6),
                                  "ptx",
                                  {{"known", kBase - 8, 2, "ab"}, {"lost", 0, 9}}}},
                     .launches = {{.kernel = "k",
                                   .shape = {{1, 2, 3}, {4, 5, 6}, 7},
                                   .attributes = {{4, {2, 1, 1}}},
                                   .arguments = std::string("\0\xff\x10", 3)}},
                     .mappings = {{kBase + 8 * kMib, 8 * kMib, Mapping::Kind::host, true}, {kBase, 8 * kMib}},
                     .regions = {{kBase + 8 * kMib - 30, 100}, {kBase + 1, 7}},
                     .omissions = {{Omission::Kind::handles, "textures"}}};
};

TEST_F(Format, ReadsBackWhatWasWritten) {
  snapshot_.regions.push_back({kBase + kMib + 3, 5 * kMib});
  const Written written = save();
  EXPECT_EQ(written.saved_bytes, 5 * kMib + 107);
  const Snapshot loaded = load(written.path);
  EXPECT_EQ(loaded.origin.program, "caf\uFFFD");
  EXPECT_EQ(loaded.origin.rank, 3);
  EXPECT_EQ(loaded.fault.address, UINT64_MAX);
  EXPECT_THAT(loaded.limits, ElementsAre(FieldsAre(0, 4096)));
  EXPECT_THAT(loaded.modules, ElementsAre(FieldsAre("a.so", snapshot_.modules[0].cubin, "ptx",
                                                    ElementsAre(FieldsAre("known", kBase - 8, 2, "ab"),
                                                                FieldsAre("lost", 0, 9, "")))));
  EXPECT_EQ(loaded.launches.at(0).shape, snapshot_.launches[0].shape);
  EXPECT_EQ(loaded.launches.at(0).arguments, snapshot_.launches[0].arguments);
  EXPECT_EQ(loaded.launches.at(0).attributes.at(0).value, snapshot_.launches[0].attributes[0].value);
  EXPECT_THAT(loaded.mappings.at(0), FieldsAre(kBase + 8 * kMib, 8 * kMib, Mapping::Kind::host, true));
  EXPECT_THAT(loaded.omissions, ElementsAre(FieldsAre(Omission::Kind::handles, "textures", 0, 0)));
  EXPECT_EQ(saved_bytes(loaded), written.saved_bytes);
}

TEST_F(Format, OnlyItsOwnerCanReadIt) {
  const fs::path path = save().path;
  for (const fs::path& each : {folder_, path})
    EXPECT_EQ(fs::status(each).permissions(), fs::perms::owner_all);
  for (const auto& each : fs::directory_iterator(path))
    EXPECT_EQ(each.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Format, NeverReplacesAnother) {
  EXPECT_EQ(save().path, folder_ / "host-1");
  EXPECT_EQ(save().path, folder_ / "host-1-2");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 2);
}

TEST_F(Format, HasNoNameUntilItIsWhole) {
  save(read_all, [&](std::uint64_t, std::uint64_t) {
    EXPECT_FALSE(fs::exists(folder_ / "host-1"));
    return true;
  });
}

TEST_F(Format, ARegionEndsWhereItStopsReading) {
  const Snapshot loaded = load(save([](std::uint64_t address, std::span<std::byte> into) {
                                 return read_all(address, into.first(address == kBase + 1 ? 0 : 30));
                               }).path);
  EXPECT_THAT(loaded.regions, ElementsAre(FieldsAre(kBase + 8 * kMib - 30, 30)));
  EXPECT_THAT(loaded.omissions.back(), FieldsAre(Omission::Kind::unreadable, testing::_, 0, 77));
}

TEST_F(Format, ProgressCanEndItEarly) {
  const Snapshot loaded = load(save(read_all, [](std::uint64_t done, std::uint64_t total) {
                                 EXPECT_EQ(std::pair(done, total), std::pair(100UL, 107UL));
                                 return false;
                               }).path);
  EXPECT_EQ(saved_bytes(loaded), 100);
  EXPECT_THAT(loaded.omissions.back(), FieldsAre(Omission::Kind::over_cap, testing::_, kBase + 1, 7));
}

TEST_F(Format, AFailureLeavesNothingAndRaisesNoSignal) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const Written written = save();
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(written.problem, "File too large");
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(Format, AnErrorThatOnlyClosingTellsIsAFailure) {
  disk.error_of_close = EDQUOT;
  EXPECT_EQ(save().problem, "Disk quota exceeded");
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(Format, TakesAtMostHalfOfTheFreeSpace) {
  disk = {.blocks = 100 * kMib, .free = 5 * kMib};
  snapshot_.regions = {{kBase, 7 * kMib}, {kBase + 7 * kMib, 8}};
  std::mt19937 noise(1);
  const Written written = save([&](std::uint64_t, std::span<std::byte> into) {
    for (std::byte& each : into) each = static_cast<std::byte>(noise());
    return into.size();
  });
  EXPECT_LE(written.stored_bytes, disk.free / 2);
  const Snapshot loaded = read(written.path);
  EXPECT_THAT(loaded.regions, ElementsAre(FieldsAre(kBase, 2 * kMib), FieldsAre(kBase + 7 * kMib, 8)));
  EXPECT_THAT(loaded.omissions.back(),
              FieldsAre(Omission::Kind::over_cap, HasSubstr("free space"), kBase + 2 * kMib, 5 * kMib));
}

TEST_F(Format, StopsWhenOthersFillTheDisk) {
  disk = {.blocks = 100 * kMib, .free = 100 * kMib};
  snapshot_.regions = {{kBase, 7 * kMib}};
  const Written written = save(read_all, [](std::uint64_t, std::uint64_t) {
    disk.free -= 20 * kMib;
    return true;
  });
  EXPECT_EQ(saved_bytes(load(written.path)), 3 * kMib);
}

TEST_F(Format, WritesNothingThatWouldBeRefused) {
  snapshot_.regions.push_back({kBase + 2, 1});
  EXPECT_THAT(save().problem, HasSubstr("overlap"));
  EXPECT_FALSE(fs::exists(folder_));
}

TEST_F(Format, NoChangedByteAndNoCutGoesUnnoticed) {
  const fs::path path = save().path;
  const auto text_of = [](Snapshot snapshot) {
    Contents contents;
    std::string text = encode_manifest(snapshot, contents);
    for (const std::string* part : parts_of(snapshot)) text += *part;
    return text;
  };
  const std::string sound = text_of(read(path));
  for (const char* name : {kManifestFile, kCodeFile, kMemoryFile}) {
    const std::string bytes = read_file(path / name);
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      std::ofstream(path / name) << bytes.substr(0, at);
      EXPECT_THROW(read(path), Refusal) << name << " cut at " << at;
      std::string changed = bytes;
      changed[at] ^= 1 << at % 8;
      std::ofstream(path / name) << changed;
      try {
        // A few bits, such as those of the window's size, do not bear on the contents.
        const Snapshot loaded = read(path);
        read_memory(path, loaded, [](std::uint64_t, std::span<char>) {});
        EXPECT_EQ(text_of(load(path)), sound) << name << " changed at " << at;
      } catch (const Refusal& refusal) {
        EXPECT_THAT(refusal.what(), HasSubstr("is damaged"));
      }
    }
    std::ofstream(path / name) << bytes;
  }
}

}  // namespace
}  // namespace cudatrace::snapshot
