#include "checks/arguments.h"

#include <gmock/gmock.h>

#include "checks/placement.h"

namespace cudatrace::checks {
namespace {

using enum Placement::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(ParameterTypes, SplitsOnlyAtTheOutermostCommas) {
  EXPECT_THAT(parameter_types("void f<int, (bool)1>(float*, Pair<int, long>, void (*)(int, int))"),
              ElementsAre("float*", "Pair<int, long>", "void (*)(int, int)"));
  EXPECT_THAT(parameter_types("noop()"), IsEmpty());
  EXPECT_THAT(parameter_types("triton_kernel_0"), IsEmpty());
  EXPECT_THAT(parameter_types("unbalanced)"), IsEmpty());
}

TEST(Placement, GoesByWhatWasLiveAtTheMoment) {
  constexpr std::uint64_t kAddress = 0x100'0000'0000;
  state::add_allocation({.address = kAddress, .bytes = 4096});
  const state::Tick while_live = state::next_tick();
  EXPECT_EQ(place_address(kAddress + 16, while_live).kind, inside);
  EXPECT_EQ(place_address(kAddress + 16, while_live).offset(), 16);
  EXPECT_EQ(place_address(kAddress + 4096, while_live).kind, past_end);

  state::free_allocations(kAddress, 1, state::next_tick(), StackId::none);
  const state::Tick after_free = state::next_tick();
  EXPECT_EQ(place_address(kAddress, while_live).kind, freed_later);
  EXPECT_EQ(place_address(kAddress, after_free).kind, freed);

  // The driver reuses the address, which does not clear a launch that was given the old block.
  state::add_allocation({.address = kAddress, .bytes = 4096});
  EXPECT_EQ(place_address(kAddress, after_free).kind, freed);
  EXPECT_EQ(place_address(kAddress, state::next_tick()).kind, inside);
}

TEST(Placement, TellsNullAndHostMemory) {
  const int local = 0;
  EXPECT_EQ(place_address(0, state::next_tick()).kind, null);
  EXPECT_EQ(place_address(reinterpret_cast<std::uintptr_t>(&local), state::next_tick()).kind, host);
}

}  // namespace
}  // namespace cudatrace::checks
