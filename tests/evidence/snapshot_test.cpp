// What a snapshot chooses to save and to map, and when a finding repeats the program's command.
#include <cstring>
#include <random>

#include <gmock/gmock.h>

#include "evidence/rerun.h"
#include "evidence/snapshot_reach.h"
#include "evidence/snapshot_space.h"
#include "evidence/variable_addresses.h"

namespace cudatrace::evidence {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;
using Kind = snapshot::Mapping::Kind;

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kBase = 0x7f00'0000'0000;

// Blocks of zeros, with some pointers stored in them.
struct FakeMemory {
  Range add(std::uint64_t bytes) {
    const Range block{next, bytes};
    blocks.add(block);
    next += bytes + kMiB;
    return block;
  }

  std::vector<Range> follow(Reach& reach, const std::vector<std::uint64_t>& pointers) const {
    const std::string_view root(reinterpret_cast<const char*>(pointers.data()), pointers.size() * 8);
    const auto read = [&](std::uint64_t address, std::span<std::byte> into) {
      std::ranges::fill(into, std::byte{});
      for (auto each = words.lower_bound(address); each != words.lower_bound(address + into.size()); ++each)
        std::memcpy(&into[each->first - address], &each->second, 8);
      return into.size();
    };
    return reach.follow({&root, 1}, {[&](std::uint64_t address) { return blocks.at(address); }, read,
                                     [&] { return has_time; }});
  }

  Blocks blocks;
  std::map<std::uint64_t, std::uint64_t> words;
  std::uint64_t next = kBase;
  bool has_time = true;
};

std::uint64_t bytes_in(const std::vector<Range>& ranges, Range within) {
  std::uint64_t bytes = 0;
  for (const Range& each : ranges) bytes += each.start - within.start < within.bytes ? each.bytes : 0;
  return bytes;
}

TEST(RangeSet, GivesEachByteOutOnce) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    RangeSet set;
    std::vector<int> wanted(80);
    std::vector<int> given(80);
    for (int i = 0; i < 8; ++i) {
      const Range range{random() % 60, random() % 20};
      std::fill_n(&wanted[range.start], range.bytes, 1);
      for (const Range& part : set.add(range)) {
        for (std::uint64_t at = part.start; at < part.end(); ++at) ++given.at(at);
      }
    }
    ASSERT_EQ(given, wanted);
    for (const Range& each : set.ranges()) ASSERT_EQ(wanted.at(each.end()), 0);
  }
}

TEST(Reach, FollowsTablesAndCyclesBreadthFirst) {
  FakeMemory memory;
  const Range table = memory.add(64), inner = memory.add(32), leaf = memory.add(8), other = memory.add(128);
  memory.add(kKiB);  // nothing leads here
  memory.words = {{table.start + 8, inner.start + 16}, {inner.start, leaf.start}, {leaf.start, table.start}};
  Reach reach(kMiB, 100);
  EXPECT_THAT(memory.follow(reach, {7, table.start, other.start + 5}), ElementsAre(table, other));
  EXPECT_THAT(reach.taken(), ElementsAre(table, other, inner, leaf));
  EXPECT_TRUE(reach.left_out().empty());
}

TEST(Reach, KeepsRoomForWhatATableLeadsTo) {
  FakeMemory memory;
  const Range huge = memory.add(64 * kMiB), table = memory.add(64), leaf = memory.add(100 * kKiB);
  memory.words = {{table.start, leaf.start}};
  Reach reach(kMiB, 100);
  memory.follow(reach, {huge.start, table.start});
  EXPECT_EQ(bytes_in(reach.taken(), leaf), leaf.bytes);
  EXPECT_EQ(bytes_in(reach.taken(), huge), kMiB - table.bytes - leaf.bytes);
  EXPECT_EQ(bytes_in(reach.taken(), huge) + bytes_in(reach.left_out(), huge), huge.bytes);
}

TEST(Reach, SharesAPoolAmongThePointersIntoIt) {
  FakeMemory memory;
  const Range pool = memory.add(900 * kMiB);
  Reach reach(3 * kMiB, 100);
  memory.follow(reach, {pool.start, pool.start + 300 * kMiB, pool.start + 600 * kMiB});
  for (const std::uint64_t offset : {0, 300, 600})
    EXPECT_EQ(bytes_in(reach.taken(), {pool.start + offset * kMiB, kMiB}), kMiB);
}

TEST(Reach, KeepsToItsBoundsOnAnyTangle) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 100; ++round) {
    FakeMemory memory;
    std::vector<Range> blocks;
    while (blocks.size() < 12) blocks.push_back(memory.add(8 + random() % (40 * kKiB)));
    const auto anywhere = [&] {
      const Range& block = blocks[random() % blocks.size()];
      return block.start + random() % (block.bytes / 8) * 8;
    };
    for (int i = 0; i < 20; ++i) memory.words[anywhere()] = anywhere();
    const std::uint64_t cap = random() % (200 * kKiB);
    const std::size_t most = 1 + random() % 40;
    Reach reach(cap, most);
    memory.follow(reach, {anywhere(), anywhere()});
    reach.take_if_room(blocks[0]);
    RangeSet seen;
    for (const Range& each : reach.taken()) ASSERT_THAT(seen.add(each), ElementsAre(each));
    for (const Range& each : reach.left_out()) ASSERT_THAT(seen.add(each), ElementsAre(each));
    ASSERT_LE(bytes_in(reach.taken(), {0, UINT64_MAX}), cap);
    ASSERT_LE(reach.taken().size(), most);
  }
}

TEST(Reach, SaysWhenTimeRanOut) {
  FakeMemory memory{.has_time = false};
  const Range table = memory.add(64), leaf = memory.add(64);
  memory.words = {{table.start, leaf.start}};
  Reach reach(kMiB, 100);
  memory.follow(reach, {table.start});
  EXPECT_THAT(reach.taken(), ElementsAre(table));
  EXPECT_TRUE(reach.ran_out_of_time());
}

state::Allocation allocation(std::uint64_t offset, std::uint64_t bytes, Memory memory = Memory::device) {
  return {.address = kBase + offset, .bytes = bytes, .memory = memory, .made = 5};
}

std::vector<std::uint64_t> offsets_of(const AddressSpace::Choice& choice) {
  std::vector<std::uint64_t> offsets;
  for (const snapshot::Mapping& each : choice.mappings) offsets.push_back((each.address - kBase) / kMiB);
  return offsets;
}

TEST(AddressSpace, PrefersTheTensorThatTheLaunchWasGiven) {
  const AddressSpace space({{kBase, 20 * kMiB}}, {allocation(0, 20 * kMiB)});
  const auto tensor = [](std::uint64_t offset, std::uint64_t bytes, state::Tick made, state::Tick freed) {
    return state::TensorLife{{.address = kBase + offset, .bytes = bytes, .made = made}, freed};
  };
  const std::vector tensors = {tensor(kMiB, 512, 1, 2), tensor(0, 4 * kKiB, 10, 30), tensor(0, kKiB, 40, 0)};
  const auto block = [&](state::Tick moment, std::uint64_t offset) {
    return space.block_at(kBase + offset, space.index_of(tensors, {&moment, 1}));
  };
  EXPECT_EQ(block(20, 8), (Range{kBase, 4 * kKiB}));
  EXPECT_EQ(block(50, 8), (Range{kBase, kKiB}));
  EXPECT_EQ(block(20, kMiB), (Range{kBase, 20 * kMiB})) << "that tensor is older than the pool's block";
  EXPECT_EQ(block(20, 20 * kMiB), std::nullopt);
}

TEST(AddressSpace, KnowsEachKindOfMemory) {
  const AddressSpace space(
      {{kBase, 2 * kMiB},
       {kBase + 2 * kMiB, 2 * kMiB},
       {kBase + 8 * kMiB, 2 * kMiB},
       {kBase + 30 * kMiB, kMiB}},
      {allocation(0, 2 * kMiB, Memory::mapped), allocation(2 * kMiB, 2 * kMiB, Memory::mapped),
       allocation(4 * kMiB, 2 * kMiB, Memory::mapped), allocation(8 * kMiB, 100, Memory::pinned),
       allocation(20 * kMiB, 100, Memory::managed), allocation(20 * kMiB + 512, 100, Memory::managed)});
  EXPECT_EQ(space.block_at(kBase + 8, {}), (Range{kBase, 4 * kMiB})) << "the third piece has no access yet";
  EXPECT_EQ(space.mapping_at(kBase + 8 * kMiB)->kind, Kind::host);
  EXPECT_EQ(space.block_at(kBase + 8 * kMiB + 100, {}), (Range{kBase + 8 * kMiB, 100}))
      << "a pointer to its end";
  EXPECT_EQ(space.mapping_at(kBase + 20 * kMiB + 512)->kind, Kind::managed);
  EXPECT_EQ(space.block_at(kBase + 30 * kMiB + 8, {}), (Range{kBase + 30 * kMiB, kMiB})) << "a graph's own";
}

TEST(AddressSpace, TakesNoPairOfIntegersForAPointerToTheDriversMemory) {
  constexpr std::uint64_t kLow = 0x2'0000'0000;
  const AddressSpace space({{kLow, 2 * kMiB}, {kLow + 2 * kMiB, 2 * kMiB}},
                           {{.address = kLow + 2 * kMiB, .bytes = 64, .memory = Memory::pinned}});
  EXPECT_EQ(space.block_at(kLow + 7, {}), std::nullopt);
  EXPECT_EQ(space.block_at(kLow + 2 * kMiB, {}), (Range{kLow + 2 * kMiB, 64}));
  EXPECT_EQ(space.choose_mappings({{kLow + 2 * kMiB, 64}}, 64 * kMiB).mappings.size(), 1);
}

TEST(AddressSpace, KnowsTheHeapOfKernelsByItsSize) {
  const Range heap{0x2'0540'0000, 10 * kMiB};
  EXPECT_EQ(AddressSpace({heap}, {}).block_at(heap.start + 8, {}), heap);
  EXPECT_EQ(AddressSpace({heap}, {}, 64 * kMiB).block_at(heap.start + 8, {}), std::nullopt);
}

TEST(AddressSpace, MapsTheNearestOfWhatWasMappedAndNoGuard) {
  std::vector<Range> mapped;
  for (const std::uint64_t offset : {0, 2, 6, 10, 100}) mapped.push_back({kBase + offset * kMiB, 2 * kMiB});
  AddressSpace space(mapped,
                     {allocation(2 * kMiB, 64), allocation(10 * kMiB, 64), allocation(100 * kMiB, 64)});
  const std::vector<Range> needed = {{kBase + 2 * kMiB, 64}};
  const AddressSpace::Choice choice = space.choose_mappings(needed, 4 * kMiB);
  EXPECT_THAT(offsets_of(choice), UnorderedElementsAre(0, 2, 10));
  EXPECT_EQ(choice.left_out, 2 * kMiB);

  space.refuse_page(kBase + 10 * kMiB + 4096, false);
  space.refuse_page(kBase + 2 * kMiB, true);
  EXPECT_THAT(offsets_of(space.choose_mappings(needed, 64 * kMiB)), UnorderedElementsAre(0, 2, 100));
  EXPECT_TRUE(space.mapping_at(kBase + 2 * kMiB)->read_only);
}

// The driver's records, with rows of `row_words`.
std::vector<std::uint64_t> addresses_in(std::size_t row_words, std::uint64_t size_of_second) {
  const auto word = [](const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); };
  std::vector<std::uint64_t> table(40 * row_words);
  const auto set = [&](std::uint64_t symbol, const char* name, std::uint64_t address, std::uint64_t bytes) {
    std::ranges::copy(
        std::vector<std::uint64_t>{word(name), symbol << 32 | 24, 3, bytes, bytes, address, bytes, 1},
        &table[symbol * row_words]);
  };
  set(8, "first", kBase, 3);
  set(14, "second", kBase + 512, size_of_second);
  const std::array<std::uint64_t, 16> module = {21, 0xdead0000dead, 0, 0, 0, 0, word(table.data())};
  const std::array<std::uint64_t, 16> function = {1, word("kernel"), 0, 1, word(module.data())};
  return variable_addresses(function.data(),
                            std::to_array<CubinVariable>({{8, "first", 3}, {14, "second", 200}}));
}

TEST(VariableAddresses, AreFoundOnlyWhereNameAndSizeFit) {
  EXPECT_THAT(addresses_in(13, 200), ElementsAre(kBase, kBase + 512));
  EXPECT_THAT(addresses_in(17, 200), ElementsAre(kBase, kBase + 512));
  EXPECT_THAT(addresses_in(13, 208), ElementsAre(kBase, 0));
  EXPECT_THAT(variable_addresses(nullptr, std::to_array<CubinVariable>({{8, "first", 3}})), ElementsAre(0));
}

std::string repeated(std::vector<std::string> words, std::optional<int> rank = std::nullopt) {
  report::ProcessRecord process;
  process.executable = "/opt/my app";
  process.command = std::move(words);
  process.rank = rank;
  return command_to_repeat(process);
}

TEST(Rerun, QuotesForAShell) {
  EXPECT_EQ(repeated({"python", "train.py", "--max-tokens=5"}), "python train.py --max-tokens=5");
  EXPECT_EQ(repeated({"./my app", "", "it's", "$HOME;x", "a>b", "~"}),
            R"('./my app' '' 'it'\''s' '$HOME;x' 'a>b' '~')");
}

TEST(Rerun, RepeatsTheGuardsOptionsThatAreSet) {
  EXPECT_EQ(flags_to_repeat({.on = true}), "");
  EXPECT_EQ(flags_to_repeat({.sizes = {.least = 4096}, .skip = {{"a`b"}}}),
            " --guard-sizes 4096- --guard-skip PLACES");
  EXPECT_EQ(flags_to_repeat({true, true, {0, 64}, {{"my file.py:3", "f"}}, {{"torch"}}, 0.1, 0}),
            " --guard-side start --guard-sizes 0-64 --guard-places 'my file.py:3,f' --guard-skip torch"
            " --guard-rate 0.1 --guard-max-padding 0");
}

TEST(Rerun, RepeatsOfAnOptionsValueOnlyShortNumbersAndPaths) {
  EXPECT_EQ(repeated({"app", "-p", "hunter2"}), "");
  EXPECT_EQ(repeated({"app", "-phunter2"}), "");
  EXPECT_EQ(repeated({"app", "--login=hunter2"}), "");
  EXPECT_EQ(repeated({"app", "--pin", "123456"}), "");
  EXPECT_EQ(repeated({"python", "-m", "train", "--lr", "3e-4", "-v", "--out", "/tmp"}),
            "python -m train --lr 3e-4 -v --out /tmp");
}

TEST(Rerun, RepeatsNoSecretAndNothingThatTheUserDidNotType) {
  for (const char* word : {"--password", "--hf-token=a", "db.secret:1", "https://host/x", "me:pw@host",
                           "hf_abcdefghijklmnopqrstuvwxyz", "a`b", "a\nb", "\x1b[2J", "ipykernel_launcher",
                           "--multiprocessing-fork"})
    EXPECT_EQ(repeated({"python", word}), "") << word;
  EXPECT_EQ(repeated({"python", "train.py"}, 0), "");
  EXPECT_EQ(repeated({"VLLM::Worker"}), "");
  EXPECT_EQ(repeated(std::vector<std::string>(200, "a")), "");
}

}  // namespace
}  // namespace cudatrace::evidence
