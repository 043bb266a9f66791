// A random CUDA program with exactly one faulting kernel, store_after<Planted>.
// Usage: program SEED [simulated]. Prints what it planted as JSON, and exits with 0 if the fault came.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>

#include "graph_builder.cuh"

namespace {

// What the threads share. Fixed before they start.
struct World {
  Buffers buffers;
  Features features;
  std::vector<cudaStream_t> streams;
  cudaEvent_t events[3];
  Fault fault;
};

// A graph that one thread replays. The planted one faults in a known replay.
struct Replayed {
  cudaGraphExec_t exec = nullptr;
  int replays = 0;
  int faulting_replay = 0;
  std::function<void(cudaGraphExec_t)> arm;  // called just before that replay, if set

  void replay(cudaStream_t stream) {
    if (++replays == faulting_replay && arm) arm(exec);
    CHECK(cudaGraphLaunch(exec, stream));
  }
};

std::atomic<bool> misbehaved = false;

void expect_fault(const CallFailed& failure) {
  for (const cudaError_t fault : {cudaErrorIllegalAddress, cudaErrorAssert, cudaErrorIllegalInstruction,
                                  cudaErrorMisalignedAddress, cudaErrorLaunchFailure}) {
    if (failure.error == fault) return;
  }
  std::fprintf(stderr, "%s gave %d, not the planted fault\n", failure.call, failure.error);
  misbehaved = true;
}

cudaStream_t draw_stream(Dice& dice) {
  const int kind = dice.below(4);
  if (kind < 2) return kind == 0 ? cudaStreamLegacy : cudaStreamPerThread;
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, kind == 2 ? cudaStreamDefault : cudaStreamNonBlocking));
  return stream;
}

World make_world(Dice& dice) {
  World world;
  int major = 0;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  world.features = {dice.percent(50), dice.percent(40) && major >= 9};
  for (int** buffer : {&world.buffers.source, &world.buffers.target, &world.buffers.countdown}) {
    CHECK(cudaMalloc(buffer, Buffers::kBytes));
  }
  CHECK(cudaMallocHost(&world.buffers.pinned, Buffers::kBytes));
  world.streams.resize(dice.percent(25) ? 1 : dice.between(2, 5));
  for (cudaStream_t& stream : world.streams) stream = draw_stream(dice);
  for (cudaEvent_t& event : world.events) CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  constexpr Fault kFaults[] = {kIllegalAddress, kTrap, kAssertion, kMisaligned, kWild};
  world.fault = dice.pick(kFaults);
  return world;
}

void set_countdown(const World& world, int runs) {
  CHECK(cudaMemcpy(world.buffers.countdown, &runs, sizeof runs, cudaMemcpyHostToDevice));
}

Replayed innocent_graph(Dice& dice, const World& world) {
  Replayed replayed;
  const GraphBuilder built(dice.fork(), world.buffers, world.features);
  CHECK(cudaGraphInstantiate(&replayed.exec, built.graph));
  CHECK(cudaGraphDestroy(built.graph));
  return replayed;
}

// The replay goes wrong through the data alone, an edit of the node or an update of the whole graph.
Replayed planted_graph(Dice& dice, const World& world, bool simulated) {
  const Dice shape = dice.fork();
  const int index = dice.below(GraphBuilder(shape, world.buffers, world.features).kernel_count);
  const GraphBuilder armed(shape, world.buffers, world.features, {{index, world.fault}});
  const GraphBuilder unarmed(shape, world.buffers, world.features, {{index, 0}});

  Replayed replayed{.faulting_replay = dice.between(1, dice.percent(50) ? 5 : 150)};
  if (dice.percent(60)) {
    if (simulated) replayed.faulting_replay = 1;  // the simulated kernel does not count down
    set_countdown(world, replayed.faulting_replay);
  } else if (unarmed.planted_node != nullptr) {
    replayed.arm = [node = unarmed.planted_node, kernel = armed.planted_kernel](auto exec) mutable {
      const cudaKernelNodeParams parameters = kernel.parameters();
      CHECK(cudaGraphExecKernelNodeSetParams(exec, node, &parameters));  // CAUSE
    };
  } else {
    replayed.arm = [graph = armed.graph](auto exec) {
      cudaGraphExecUpdateResultInfo info;
      CHECK(cudaGraphExecUpdate(exec, graph, &info));
    };
  }
  CHECK(cudaGraphInstantiate(&replayed.exec, (replayed.arm ? unarmed : armed).graph));
  return replayed;
}

// One thread's share of the program.
struct Actor {
  const World& world;
  Dice dice;
  Replayed graph;
  bool plants_launch = false;

  void launch_kernels(cudaStream_t stream, bool plant) {
    const int count = dice.between(1, 4);
    const int planted = plant ? dice.below(count) : -1;
    for (int position = 0; position < count; ++position) {
      Kernel kernel = Kernel::innocent(dice, world.buffers);
      const bool may_overlap = world.features.dependent_launches && dice.percent(60);
      if (position == planted) {
        kernel.as_planted(world.buffers, world.fault).launch(stream, may_overlap);  // CAUSE
      } else {
        kernel.launch(stream, may_overlap);
      }
    }
  }

  // The stream is destroyed while its work is still queued.
  void launch_on_passing_stream(bool plant) {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaStreamWaitEvent(stream, dice.pick(world.events)));
    launch_kernels(stream, plant);
    CHECK(cudaStreamDestroy(stream));
  }

  void step(bool plant) {
    const cudaStream_t stream = dice.pick(world.streams);
    const int kind = dice.below(plant ? 45 : 100);
    if (kind < 3 && world.streams.size() > 1) {
      launch_on_passing_stream(plant);
    } else if (kind < 45) {
      launch_kernels(stream, plant);
    } else if (kind < 55) {
      queue_copy(dice, world.buffers, stream);
    } else if (kind < 70) {
      CHECK(cudaEventRecord(dice.pick(world.events), stream));
    } else if (kind < 85) {
      CHECK(cudaStreamWaitEvent(stream, dice.pick(world.events)));
    } else if (kind < 95) {
      for (int count = dice.between(1, 8); count > 0; --count) graph.replay(stream);
    } else if (kind < 98) {
      CHECK(cudaStreamSynchronize(stream));
    } else {
      CHECK(cudaEventSynchronize(dice.pick(world.events)));
    }
  }

  void run() {
    try {
      const int steps = dice.between(5, 80);
      const int planted = plants_launch ? dice.below(steps) : -1;
      for (int index = 0; index < steps; ++index) step(index == planted);
      if (graph.faulting_replay == 0) return;
      const int last_replay = graph.faulting_replay + dice.below(10);
      while (graph.replays < last_replay) graph.replay(dice.pick(world.streams));
    } catch (const CallFailed& failure) {
      expect_fault(failure);
    }
  }
};

// Tells a fault that never happened from one that is late, and from one that the GPU has dropped.
void look_for_lost_fault(const World& world) {
  int runs_left = -1;
  cudaMemcpy(&runs_left, world.buffers.countdown, sizeof runs_left, cudaMemcpyDeviceToHost);
  store_after<Eager><<<2000, 128>>>(world.buffers.target, 0, 1);
  std::fprintf(stderr, "the countdown is at %d, and a kernel on every multiprocessor gave %d\n", runs_left,
               cudaDeviceSynchronize());
}

void run(Dice dice, bool simulated) {
  const World world = make_world(dice);
  set_countdown(world, 1);
  std::vector<Actor> actors;
  if (dice.percent(50)) {
    actors.push_back({world, dice.fork(), planted_graph(dice, world, simulated)});
  } else {
    actors.push_back({world, dice.fork(), innocent_graph(dice, world), true});
  }
  for (int others = dice.percent(50) ? 0 : dice.between(1, 3); others > 0; --others) {
    actors.push_back({world, dice.fork(), innocent_graph(dice, world)});
  }
  CHECK(cudaDeviceSynchronize());
  std::printf(R"({"threads": %zu, "streams": %zu, "branches": %d, "dependent": %d, "replay": %d})"
              "\n",
              actors.size(), world.streams.size(), world.features.branches, world.features.dependent_launches,
              actors[0].graph.faulting_replay);
  std::fflush(stdout);

  std::vector<std::jthread> threads;
  for (Actor& actor : actors) threads.emplace_back(&Actor::run, &actor);
  threads.clear();
  const cudaError_t last = cudaDeviceSynchronize();
  expect_fault({"the last wait", last});
  if (last == cudaSuccess) look_for_lost_fault(world);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  try {
    run(Dice(std::atoi(argv[1])), argc > 2);
  } catch (const CallFailed& failure) {
    expect_fault(failure);
    return 1;
  }
  return misbehaved ? 1 : 0;
}
