#include "stack/autograd.h"

#include <array>
#include <cstdlib>

#include <gtest/gtest.h>

namespace cudatrace::stack {
namespace {

// The words of a node after its vtable, which are the second and later.
struct Words {
  explicit Words(std::array<std::uint64_t, 7> words) : words(words) {}
  virtual ~Words() = default;
  std::array<std::uint64_t, 7> words;
};

struct GatherBackward0 : Words {
  using Words::Words;
};

struct AccumulateGrad : Words {
  using Words::Words;
};

BackwardNode run(const Words& node) {
  const Address alive = 1;
  running_node = {reinterpret_cast<Address>(&alive), alive, identify_node(reinterpret_cast<Address>(&node))};
  const StackId stack = capture();
  running_node = {};
  return node_of(stack);
}

bool has_forward(const Words& node) { return run(node).forward != StackId::none; }

// What is learnt of the layout lasts for the process.
void in_a_process_of_its_own(bool (*holds)()) {
  EXPECT_EXIT(std::_Exit(holds() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(Nodes, AreNamedByTheirTypes) { EXPECT_EQ(run(GatherBackward0({0, 0})).name, "GatherBackward0"); }

TEST(Nodes, HaveAForwardStackOnlyForANumberThatTheirThreadGave) {
  in_a_process_of_its_own([] {
    note_node_made(7, 40);
    return has_forward(GatherBackward0({0, 0, 40, 1, 1, 7})) &&
           !has_forward(GatherBackward0({0, 0, 40, 1, 1, 8})) &&
           !has_forward(GatherBackward0({0, 0, 41, 1, 1, 7})) &&
           !has_forward(GatherBackward0({0, 0, 0, 40, 1, 1, 7}));
  });
}

TEST(Nodes, HaveNoneOnceASecondLayoutFits) {
  in_a_process_of_its_own([] {
    note_node_made(7, 40);
    const GatherBackward0 node({0, 40, 1, 1, 7});
    return has_forward(node) && !has_forward(GatherBackward0({0, 0, 40, 1, 1, 7})) && !has_forward(node);
  });
}

TEST(Nodes, HaveNoneOnceAnAccumulatorContradictsTheLayout) {
  in_a_process_of_its_own([] {
    note_node_made(7, 40);
    const GatherBackward0 node({0, 0, 40, 1, 1, 7});
    return has_forward(node) && !has_forward(AccumulateGrad({0, 0, UINT64_MAX})) && has_forward(node) &&
           !has_forward(AccumulateGrad({0, UINT64_MAX})) && !has_forward(node);
  });
}

}  // namespace
}  // namespace cudatrace::stack
