#include "attribution/running.h"

#include <functional>
#include <random>

#include <gmock/gmock.h>

#include "attribution/finished_suspects.h"
#include "state/context.h"

namespace cudatrace::attribution {
namespace {

using state::Ordering;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// Streams whose markers the test writes by hand.
class Streams : public testing::Test {
 protected:
  struct Queued {
    state::Stream* stream;
    state::Stream::Opening opening;
  };

  Streams() { pages_->mapped_at(reinterpret_cast<CUdeviceptr>(pages_->host())); }

  state::Stream& add(Ordering ordering = Ordering::non_blocking) {
    return *streams_.emplace_back(std::make_shared<state::Stream>(
        context_, nullptr, ordering, state::MarkerWords::take(pages_, state::Stream::kLanes)));
  }

  static Queued open(state::Stream& stream) { return {&stream, stream.open()}; }
  static Queued commit(const Queued& call, std::uint64_t number, bool marked = true) {
    call.stream->commit(call.opening, {.kind = WorkKind::kernel, .launch = number},
                        marked ? call.opening.marker : std::nullopt);
    return call;
  }
  static Queued launch(state::Stream& stream, std::uint64_t number) { return commit(open(stream), number); }
  static void finish(const Queued& work) { word_of(work).value = work.opening.marker->value; }
  static void prove(const Queued& work) { word_of(work).proof = work.opening.marker->value; }
  static state::MarkerWord& word_of(const Queued& work) {
    return *reinterpret_cast<state::MarkerWord*>(work.stream->address_of(*work.opening.marker));
  }
  static Queued launch_dependent(state::Stream& stream, std::uint64_t number) {
    const Queued call = open(stream);
    stream.commit(call.opening, {.kind = WorkKind::kernel, .launch = number, .overlaps = true},
                  call.opening.marker);
    return call;
  }
  // A launch whose marker is a kernel.
  static Queued launch_early(state::Stream& stream, std::uint64_t number, bool overlaps = false) {
    const Queued call = open(stream);
    state::Marker marker = call.opening.marker.value();
    marker.early = true;
    stream.commit(call.opening, {.kind = WorkKind::kernel, .launch = number, .overlaps = overlaps}, marker);
    return call;
  }

  // Replays a graph whose node i has the launch number i, and returns its marks.
  std::span<state::MarkerWord> replay(const std::vector<std::vector<state::GraphEdge>>& successors,
                                      bool finished = false) {
    auto plan = std::make_shared<state::GraphPlan>();
    plan->marks = state::MarkerWords::take(pages_, successors.size());
    for (const auto& edges : successors) {
      plan->nodes.push_back(std::make_shared<state::GraphNode>(state::GraphNode{
          .work = {.kind = WorkKind::kernel, .launch = plan->nodes.size()}, .successors = edges}));
    }
    plan_ = plan;
    replay_again(finished);
    return {reinterpret_cast<state::MarkerWord*>(plan->marks->address(0)), successors.size()};
  }
  // On a new stream.
  void replay_again(bool finished) {
    const Queued call = open(add());
    call.stream->commit(call.opening, {.kind = WorkKind::replay, .graph = plan_}, call.opening.marker);
    if (finished) finish(call);
  }

  std::vector<std::uint64_t> running() const { return numbers_of(find_running); }
  std::vector<std::uint64_t> unproven() const { return numbers_of(find_unproven); }
  std::vector<std::uint64_t> suspects_of(CUresult fault) const {
    return numbers_of([&](std::span<const state::StreamView> views) {
      std::vector<Running> suspects = find_running(views);
      const Finished finished = find_finished(fault, views, suspects);
      for (const auto& more : {finished.unproven, finished.past_fence})
        suspects.insert(suspects.end(), more.begin(), more.end());
      return suspects;
    });
  }

 private:
  std::vector<std::uint64_t> numbers_of(const std::function<decltype(find_running)>& find) const {
    std::vector<state::StreamView> views;
    views.reserve(streams_.size());
    for (const auto& stream : streams_) views.push_back(stream->view());
    std::vector<std::uint64_t> numbers;
    for (const Running& each : find(views)) numbers.push_back(each.work().launch);
    return numbers;
  }

  std::shared_ptr<state::Context> context_ = std::make_shared<state::Context>();
  std::shared_ptr<state::MarkerPages> pages_ = std::make_shared<state::MarkerPages>(1024);
  std::vector<std::shared_ptr<state::Stream>> streams_;
  std::shared_ptr<state::GraphPlan> plan_;
};

TEST_F(Streams, TheFirstUnmarkedLaunchIsRunning) {
  state::Stream& stream = add();
  const Queued first = launch(stream, 1);
  launch(stream, 2);
  const Queued last = launch(stream, 3);
  finish(first);
  EXPECT_THAT(running(), ElementsAre(2));
  finish(last);
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(Streams, OverlappingCallsOnOneStreamAreBothSuspects) {
  state::Stream& stream = add();
  const Queued one = open(stream);
  const Queued other = open(stream);
  commit(one, 1);
  commit(other, 2);
  launch(stream, 3);
  EXPECT_THAT(running(), UnorderedElementsAre(1, 2));
}

TEST_F(Streams, WorkWithoutAMarkerHoldsNothingBack) {
  state::Stream& stream = add();
  commit(open(stream), 1, false);
  launch(stream, 2);
  launch(stream, 3);
  EXPECT_THAT(running(), ElementsAre(1, 2));
}

TEST_F(Streams, AnEventClearsWhatWaitsForIt) {
  state::Stream& producer = add();
  state::Stream& consumer = add();
  const Queued produce = launch(producer, 1);
  consumer.add_wait({producer.id, state::next_tick()});
  launch(producer, 2);
  launch(consumer, 3);
  EXPECT_THAT(running(), ElementsAre(1));
  finish(produce);
  EXPECT_THAT(running(), UnorderedElementsAre(2, 3));
}

TEST_F(Streams, TheDefaultStreamHoldsBackOnlyBlockingStreams) {
  launch(add(Ordering::legacy), 1);
  launch(add(Ordering::blocking), 2);
  launch(add(Ordering::non_blocking), 3);
  EXPECT_THAT(running(), UnorderedElementsAre(1, 3));
}

TEST_F(Streams, TheLastFinishedKernelNeedsAProof) {
  state::Stream& stream = add();
  finish(launch_early(stream, 1));
  const Queued second = launch_early(stream, 2);
  EXPECT_THAT(unproven(), ElementsAre(1));
  finish(second);
  EXPECT_THAT(unproven(), ElementsAre(2));
  prove(second);
  EXPECT_THAT(unproven(), IsEmpty());
}

TEST_F(Streams, ADependentLaunchClearsNothingBeforeIt) {
  state::Stream& stream = add();
  finish(launch_early(stream, 1));
  finish(launch_early(stream, 2));
  finish(launch_early(stream, 3, true));
  EXPECT_THAT(unproven(), ElementsAre(3, 2));
}

TEST_F(Streams, AWriteAWaitAndAnEventEachServeAsProof) {
  state::Stream& written = add();
  state::Stream& awaited = add();
  state::Stream& recorded = add();
  finish(launch_early(written, 1));
  finish(launch_early(awaited, 2));
  finish(launch_early(recorded, 3));
  written.add_wait({recorded.id, state::next_tick()});
  EXPECT_THAT(unproven(), ElementsAre(1, 2, 3));
  awaited.finished_before(state::next_tick());
  finish(launch(written, 4));
  EXPECT_THAT(unproven(), IsEmpty());
}

TEST_F(Streams, AProofInAGraphClearsOnlyTheNodesBeforeIt) {
  const auto marks = replay({{{1}, {2}}, {{3}}, {{3}}, {}});  // a diamond
  marks[0] = marks[1] = marks[2] = {.value = 1};
  EXPECT_THAT(running(), ElementsAre(3));
  EXPECT_THAT(unproven(), ElementsAre(0, 1, 2));
  marks[1].proof = 1;
  EXPECT_THAT(unproven(), ElementsAre(2));
}

TEST_F(Streams, ADependentLaunchThatFinishedBesideARunningOneIsASuspectOfABadStore) {
  launch(add(), 1);
  finish(launch(add(), 2));
  state::Stream& stream = add();
  finish(launch_dependent(stream, 3));
  finish(launch_early(stream, 4, true));
  EXPECT_THAT(suspects_of(CUDA_ERROR_ASSERT), ElementsAre(1));
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(1, 4, 3, 2));
}

TEST_F(Streams, TheLastKernelToFinishBesideRunningWorkIsASuspectOfABadStore) {
  launch(add(), 1);
  state::Stream& stream = add();
  finish(launch(stream, 2));
  finish(launch(stream, 3));
  EXPECT_THAT(suspects_of(CUDA_ERROR_MISALIGNED_ADDRESS), ElementsAre(1, 3));
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(1, 3));
  launch(add(), 4);
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(1, 4, 3));
}

constexpr state::MarkerWord kProven = {.value = 1, .proof = 1};

TEST_F(Streams, ADependentNodeThatFinishedBesideARunningBranchIsASuspectOfABadStore) {
  // 0 and its dependent 1 lead to two branches: 2 with its dependent 3, and 4.
  const auto marks = replay({{{1, true}}, {{2}, {4}}, {{3, true}}, {}, {}});
  std::ranges::fill(marks.first(4), kProven);
  EXPECT_THAT(suspects_of(CUDA_ERROR_ASSERT), ElementsAre(4));
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(4, 3));
}

TEST_F(Streams, ADependentNodeInAChainIsASuspectOnlyWhileItsSuccessorsOverlapIt) {
  const auto marks = replay({{{1, true}}, {{2, true}}, {{3}}, {}});
  marks[0] = marks[1] = kProven;
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(2, 1));
  marks[2] = kProven;
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(3));
}

TEST_F(Streams, ADependentNodeOfAFinishedReplayIsASuspectBesideAnotherStream) {
  launch(add(), 7);
  replay({{{1, true}}, {{2}}, {}}, true);
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(7, 1));
}

TEST_F(Streams, ReplaysOfOneGraphNeverRunBesideEachOther) {
  const auto marks = replay({{{1, true}}, {{2}}, {}}, true);
  replay_again(false);
  marks[0] = marks[1] = kProven;
  EXPECT_THAT(suspects_of(CUDA_ERROR_ILLEGAL_ADDRESS), ElementsAre(2));
}

TEST_F(Streams, ADependentLaunchKnownToHaveEndedFirstIsNoSuspect) {
  state::Stream& seen = add();
  state::Stream& recorded = add();
  state::Stream& culprit = add(Ordering::blocking);
  finish(launch_dependent(seen, 1));
  seen.refresh();
  finish(launch_dependent(recorded, 2));
  culprit.add_wait({recorded.id, state::next_tick()});
  finish(launch_dependent(add(Ordering::legacy), 3));
  launch(culprit, 4);
  EXPECT_THAT(suspects_of(CUDA_ERROR_MISALIGNED_ADDRESS), ElementsAre(4));
}

// Calls overlap at random, and the driver sees their work and markers in some order that this allows.
// Wherever the GPU then stops, the work that it stopped in must be listed.
TEST_F(Streams, TheWorkThatStoppedIsAlwaysListed) {
  constexpr std::uint64_t kLaunches = 40;
  for (unsigned seed = 1; seed <= 50; ++seed) {
    std::mt19937 random(seed);
    state::Stream& stream = add();
    struct InCall {
      Queued call;
      std::uint64_t number;
      int steps = 0;
    };
    std::vector<InCall> calls;
    std::vector<InCall> queue;  // as the GPU sees it: work after one step, its marker after two
    for (std::uint64_t count = 0; count < kLaunches || !calls.empty();) {
      const std::size_t choice = random() % 3;
      if (choice >= calls.size()) {
        if (count < kLaunches) calls.push_back({open(stream), seed * kLaunches + count++});
      } else if (++calls[choice].steps <= 2) {
        queue.push_back(calls[choice]);
      } else {
        commit(calls[choice].call, calls[choice].number);
        calls.erase(calls.begin() + choice);
      }
    }
    for (const InCall& each : queue) {
      if (each.steps == 1) {
        ASSERT_THAT(running(), testing::Contains(each.number)) << "seed " << seed;
      } else {
        finish(each.call);
      }
    }
    ASSERT_THAT(running(), IsEmpty()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace cudatrace::attribution
