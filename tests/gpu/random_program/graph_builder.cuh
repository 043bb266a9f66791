// Builds random graphs, by capture or node by node. Equal dice give graphs of equal shape.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "work.cuh"

struct Features {
  bool branches;
  bool dependent_launches;
};

class GraphBuilder {
 public:
  // The kernel with the given index, in order of creation, is the planted one.
  struct Plant {
    int index;
    long offset;
  };

  GraphBuilder(Dice dice, const Buffers& buffers, Features features, std::optional<Plant> plant = {})
      : dice_(dice), buffers_(buffers), features_(features), plant_(plant) {
    graph = build(0);
  }

  cudaGraph_t graph = nullptr;
  int kernel_count = 0;
  Kernel planted_kernel{};
  cudaGraphNode_t planted_node = nullptr;  // only if it was added to the outermost graph by hand

 private:
  cudaGraph_t build(int depth) { return dice_.percent(50) ? capture() : assemble(depth); }

  // Returns whether it is the planted one.
  bool draw(Kernel& kernel) {
    kernel = Kernel::innocent(dice_, buffers_);
    const int index = kernel_count++;
    if (!plant_ || plant_->index != index) return false;
    kernel = planted_kernel = kernel.as_planted(buffers_, plant_->offset);
    return true;
  }

  void capture_kernels(cudaStream_t stream) {
    const int count = features_.dependent_launches ? dice_.between(1, 3) : 1;
    for (int position = 0; position < count; ++position) {
      if (Kernel kernel; draw(kernel)) {
        kernel.launch(stream, position > 0);  // CAUSE
      } else {
        kernel.launch(stream, position > 0);
      }
    }
  }

  cudaGraph_t capture() {
    std::vector<cudaStream_t> streams(features_.branches ? dice_.between(1, 3) : 1);
    for (cudaStream_t& stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    const auto order = [&](cudaStream_t first, cudaStream_t then) {
      if (first == then) return;
      CHECK(cudaEventRecord(event, first));
      CHECK(cudaStreamWaitEvent(then, event));
    };

    CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    capture_kernels(streams[0]);
    for (const cudaStream_t stream : streams) order(streams[0], stream);
    for (int steps = dice_.between(1, 10); steps > 0; --steps) {
      const cudaStream_t stream = dice_.pick(streams);
      if (dice_.percent(20)) order(dice_.pick(streams), stream);
      dice_.percent(15) ? queue_copy(dice_, buffers_, stream) : capture_kernels(stream);
    }
    for (const cudaStream_t stream : streams) order(stream, streams[0]);
    cudaGraph_t captured;
    CHECK(cudaStreamEndCapture(streams[0], &captured));

    for (const cudaStream_t stream : streams) CHECK(cudaStreamDestroy(stream));
    CHECK(cudaEventDestroy(event));
    return captured;
  }

  std::vector<cudaGraphNode_t> draw_dependencies(const std::vector<cudaGraphNode_t>& nodes) {
    if (nodes.empty()) return {};
    if (!features_.branches) return {nodes.back()};
    std::vector<cudaGraphNode_t> chosen;
    for (int draws = dice_.between(0, 3); draws > 0; --draws) {
      const cudaGraphNode_t node = dice_.pick(nodes);
      if (std::find(chosen.begin(), chosen.end(), node) == chosen.end()) chosen.push_back(node);
    }
    return chosen;
  }

  cudaGraph_t assemble(int depth) {
    cudaGraph_t assembled;
    CHECK(cudaGraphCreate(&assembled, 0));
    std::vector<cudaGraphNode_t> nodes;
    for (int steps = dice_.between(2, depth == 0 ? 10 : 4); steps > 0; --steps) {
      const std::vector<cudaGraphNode_t> after = draw_dependencies(nodes);
      const int kind = nodes.empty() ? 100 : dice_.below(100);
      cudaGraphNode_t& node = nodes.emplace_back();
      if (kind < 10) {
        CHECK(cudaGraphAddEmptyNode(&node, assembled, after.data(), after.size()));
      } else if (kind < 25 && depth < 2) {
        const cudaGraph_t child = build(depth + 1);
        CHECK(cudaGraphAddChildGraphNode(&node, assembled, after.data(), after.size(), child));
        CHECK(cudaGraphDestroy(child));
      } else if (Kernel kernel; draw(kernel)) {
        const cudaKernelNodeParams given = kernel.parameters();
        CHECK(cudaGraphAddKernelNode(&node, assembled, after.data(), after.size(), &given));  // CAUSE
        if (depth == 0) planted_node = node;
      } else {
        const cudaKernelNodeParams given = kernel.parameters();
        CHECK(cudaGraphAddKernelNode(&node, assembled, after.data(), after.size(), &given));
      }
    }
    return assembled;
  }

  Dice dice_;
  Buffers buffers_;
  Features features_;
  std::optional<Plant> plant_;
};
