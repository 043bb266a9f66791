#include "checks/running.h"

#include <random>

#include <gmock/gmock.h>

#include "state/context.h"

namespace cudatrace::checks {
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
    call.stream->commit(call.opening, {.kind = state::WorkKind::kernel, .launch = number}, marked);
    return call;
  }
  static Queued launch(state::Stream& stream, std::uint64_t number) { return commit(open(stream), number); }
  static void finish(const Queued& work) {
    *reinterpret_cast<std::uint32_t*>(work.stream->address_of(*work.opening.marker)) =
        work.opening.marker->value;
  }

  std::vector<std::uint64_t> running() const {
    std::vector<state::StreamView> views;
    views.reserve(streams_.size());
    for (const auto& stream : streams_) views.push_back(stream->view());
    std::vector<std::uint64_t> numbers;
    for (const Running& each : find_running(views)) numbers.push_back(each.work().launch);
    return numbers;
  }

 private:
  std::shared_ptr<state::Context> context_ = std::make_shared<state::Context>();
  std::shared_ptr<state::MarkerPages> pages_ = std::make_shared<state::MarkerPages>(1024);
  std::vector<std::shared_ptr<state::Stream>> streams_;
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
}  // namespace cudatrace::checks
