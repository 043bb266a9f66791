// The plan of a replay's addresses, and the pointers that follow moved variables.
#include <algorithm>
#include <cstring>
#include <random>

#include <gmock/gmock.h>

#include "replay/address_plan.h"
#include "replay/moves.h"

namespace cudatrace::replay {
namespace {

using snapshot::Mapping;
using snapshot::Snapshot;

constexpr std::uint64_t kBase = 0x7e0000000000;
constexpr std::uint64_t kMib = 1 << 20;

Span mib(std::uint64_t from, std::uint64_t to) { return {kBase + from * kMib, kBase + to * kMib}; }

TEST(AddressPlan, ReservesWholeStepsAndMapsWholePages) {
  const AddressPlan plan =
      plan_addresses({.fault = {.address = kBase + 200 * kMib},
                      .mappings = {{kBase + 30 * kMib + 512, 3 * kMib},
                                   {kBase + 40 * kMib, 2 * kMib, Mapping::Kind::device, true}},
                      .regions = {{kBase + 31 * kMib, 8}}});
  EXPECT_EQ(plan.reserved, Spans{mib(0, 64)});
  EXPECT_EQ(plan.device, (Spans{mib(30, 34), mib(40, 42)}));
  EXPECT_EQ(plan.read_only, Spans{mib(40, 42)});
  EXPECT_EQ(plan.blank, (Spans{mib(32, 34), mib(40, 42)}));
  EXPECT_EQ(plan.kept_free, Spans{mib(192, 224)});
}

TEST(AddressPlan, HostMemoryStaysOnTheHostUnlessItLiesAmongTheGpus) {
  const AddressPlan plan = plan_addresses({.mappings = {{kBase, 2 * kMib},
                                                        {kBase + 4 * kMib, 30 * kMib, Mapping::Kind::host},
                                                        {kBase + 60 * kMib, 2 * kMib, Mapping::Kind::host},
                                                        {kBase + 200 * kMib + 5, 10, Mapping::Kind::host}}});
  EXPECT_EQ(plan.device, (Spans{mib(0, 2), mib(4, 34), mib(60, 62)}));
  EXPECT_EQ(plan.host, (Spans{{kBase + 200 * kMib, kBase + 200 * kMib + 4096}}));
}

TEST(AddressPlan, TellsWhenTheFaultingAddressCannotStayUnmapped) {
  const auto covers = [](std::uint64_t address) {
    const Snapshot snapshot{.fault = {.address = address}, .mappings = {{kBase, 4096}}};
    return covers_fault(plan_addresses(snapshot), snapshot);
  };
  EXPECT_TRUE(covers(kBase + 4096));
  for (const std::uint64_t address : {kBase, kBase + 2 * kMib, 0UL, UINT64_MAX})
    EXPECT_FALSE(covers(address));
}

TEST(AddressPlan, BacksEachMappingAndHoldsNoAddressTwice) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    Snapshot snapshot{.fault = {.address = kBase + random() % (400 * kMib)}};
    for (std::uint64_t end = kBase; snapshot.mappings.size() < 6; end = snapshot.mappings.back().end()) {
      snapshot.mappings.push_back({end + random() % (1 << random() % 29), 1 + random() % (1 << random() % 27),
                                   static_cast<Mapping::Kind>(random() % 3)});
    }
    const AddressPlan plan = plan_addresses(snapshot);
    for (const Mapping& each : snapshot.mappings) {
      const Spans& backing = holds(plan.host, each.address) ? plan.host : plan.device;
      EXPECT_EQ(without({{each.address, each.end()}}, backing), Spans{});
    }
    EXPECT_EQ(without(plan.device, plan.reserved), Spans{});
    Spans held = plan.reserved;
    for (const Spans& more : {plan.host, plan.kept_free}) held.insert(held.end(), more.begin(), more.end());
    EXPECT_EQ(bytes_of(merged(held)), bytes_of(held));
    EXPECT_TRUE(holds(merged(held), snapshot.fault.address.value_or(0)));
  }
}

TEST(Moves, PointersFollowFromTheStartToJustPastTheEnd) {
  Moves moves;
  moves.add(kBase + 16, 16, 1000);
  moves.add(kBase + 32, 8, 2000);
  moves.add(kBase + 2 * kMib - 8, 8, 3000);
  EXPECT_EQ(moves.follow(kBase + 15), std::nullopt);
  EXPECT_EQ(moves.follow(kBase + 31), 1015);
  EXPECT_EQ(moves.follow(kBase + 32), 2000);
  EXPECT_EQ(moves.follow(kBase + 40), 2008);
  EXPECT_EQ(moves.follow(kBase + 41), std::nullopt);
  EXPECT_EQ(moves.follow(kBase + 2 * kMib), std::nullopt);  // an allocation may start there
}

TEST(Moves, OnlyWordsThatWereAlignedAreRewritten) {
  Moves moves;
  moves.add(kBase, 8, 1000);
  std::array<std::uint64_t, 3> words{kBase, kBase + 4, kBase};
  moves.apply(3, {reinterpret_cast<char*>(words.data()) + 3, 20});
  EXPECT_THAT(words, testing::ElementsAre(kBase, 1004, kBase));
}

}  // namespace
}  // namespace cudatrace::replay
