#include "state/objects.h"

#include <gtest/gtest.h>

#include "base/per_process.h"

namespace cudatrace::state {
namespace {

using driver::Fate;
using driver::Object;

const void* at(std::uintptr_t number) { return reinterpret_cast<const void*>(number * 16); }

struct Objects : testing::Test {
  Objects() { abandon_process_state(); }
};

TEST_F(Objects, AnEndingSparesTheHandleThatAnotherThreadGotMeanwhile) {
  add_object(Object::event, at(1), {.made = StackId{1}});
  const Tick began = next_tick();
  add_object(Object::event, at(1), {.made = StackId{2}});
  end_object(Object::event, at(1), began, StackId{3});
  EXPECT_FALSE(has_ended(Object::event, at(1)));
}

TEST_F(Objects, TheFirstEndingStands) {
  add_object(Object::event, at(1), {.context = at(9)});
  end_object(Object::event, at(1), next_tick(), StackId{3});
  end_object(Object::event, at(1), next_tick(), StackId{4});
  end_objects_of(at(9), Fate::reset, next_tick(), StackId{5});
  EXPECT_EQ(find_object(Object::event, at(1)).ended, StackId{3});
}

TEST_F(Objects, ALibrarysKernelOutlivesTheContextButNotTheLibrary) {
  add_object(Object::kernel, at(1), {.holder = at(8)});
  add_object(Object::kernel, at(2), {at(9), at(8)});
  end_objects_of(at(9), Fate::reset, next_tick(), StackId{3});
  EXPECT_EQ(find_object(Object::kernel, at(1)).fate, Fate::alive);
  EXPECT_EQ(find_object(Object::kernel, at(2)).fate, Fate::reset);
  end_object(Object::library, at(8), next_tick(), StackId{4});
  EXPECT_EQ(find_object(Object::kernel, at(1)).fate, Fate::unloaded);
}

TEST_F(Objects, AKernelEndsOnlyWithTheModuleThatLastGaveItsHandle) {
  add_object(Object::kernel, at(1), {.holder = at(7)});
  add_object(Object::kernel, at(2), {.holder = at(7)});
  add_object(Object::kernel, at(1), {.holder = at(8)});
  end_object(Object::module, at(7), next_tick(), StackId{3});
  EXPECT_EQ(find_object(Object::kernel, at(1)).fate, Fate::alive);
  EXPECT_EQ(find_object(Object::kernel, at(2)).fate, Fate::unloaded);
  end_object(Object::module, at(8), next_tick(), StackId{4});
  EXPECT_EQ(find_object(Object::kernel, at(1)).ended, StackId{4});
}

TEST_F(Objects, AModuleMayOutliveTheRecordsOfItsKernels) {
  for (std::uintptr_t i = 2; i <= 80000; ++i) add_object(Object::kernel, at(i), {.holder = at(1)});
  end_object(Object::module, at(1), next_tick(), StackId{3});
  EXPECT_EQ(find_object(Object::kernel, at(2)).fate, Fate::unknown);
  EXPECT_EQ(find_object(Object::kernel, at(80000)).fate, Fate::unloaded);
}

TEST_F(Objects, OldEndingsAreForgottenAndThenNothingIsCalledUnseen) {
  EXPECT_EQ(find_object(Object::event, at(2)).fate, Fate::unseen);
  add_object(Object::event, at(1), {});
  for (std::uintptr_t i = 2; i <= 20000; ++i) end_object(Object::event, at(i), next_tick(), StackId{3});
  EXPECT_EQ(find_object(Object::event, at(1)).fate, Fate::alive);
  EXPECT_EQ(find_object(Object::event, at(2)).fate, Fate::unknown);
  EXPECT_EQ(find_object(Object::event, at(16000)).fate, Fate::destroyed);
  EXPECT_EQ(find_object(Object::stream, at(2)).fate, Fate::unseen);
}

TEST_F(Objects, ALeakDoesNotGrowTheTableForEver) {
  for (std::uintptr_t i = 1; i <= 80000; ++i) add_object(Object::event, at(i), {});
  EXPECT_EQ(find_object(Object::event, at(1)).fate, Fate::unknown);
  EXPECT_EQ(find_object(Object::event, at(80000)).fate, Fate::alive);
}

}  // namespace
}  // namespace cudatrace::state
