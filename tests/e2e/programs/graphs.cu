// Faults inside graphs, and a program that inspects and edits its graphs.
#include "gpu.cuh"

namespace {

// The parameters of a node that runs store(out, offset).
struct StoreNode : cudaKernelNodeParams {
  StoreNode(int* to, long at) : cudaKernelNodeParams{(void*)store, 1, 1, 0, arguments}, out(to), offset(at) {}

  int* out;
  long offset;
  void* arguments[2] = {&out, &offset};
};

cudaGraph_t new_graph() {
  cudaGraph_t graph = nullptr;
  cudaGraphCreate(&graph, 0);
  return graph;
}

cudaGraphNode_t add_store(cudaGraph_t graph, const StoreNode& parameters, cudaGraphNode_t after = nullptr) {
  cudaGraphNode_t node = nullptr;
  cudaGraphAddKernelNode(&node, graph, &after, after != nullptr ? 1 : 0, &parameters);
  return node;
}

void replay(cudaGraphExec_t exec, int times = 1) {
  for (int i = 0; i < times; ++i) cudaGraphLaunch(exec, nullptr);
  SHOW(cudaDeviceSynchronize());
}

}  // namespace

SCENARIO(captured_node_faults) {
  int* out = device_ints();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = capture(stream, [&] {
    for (int i = 0; i < 499; ++i) store<<<1, 32, 0, stream>>>(out, 0);
    store<<<1, 32, 0, stream>>>(out, kFar);  // CAUSE
    for (int i = 0; i < 500; ++i) store<<<1, 32, 0, stream>>>(out, 0);
  });
  cudaGraphExec_t exec = instantiate(graph);
  cudaGraphDestroy(graph);
  cudaGraphLaunch(exec, stream);  // REPLAY
  SHOW(cudaStreamSynchronize(stream));
}

SCENARIO(later_replay_uses_freed_memory) {
  int* kept = device_ints();
  int* dropped = device_ints(kLargeBytes);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t exec = instantiate(capture(stream, [&] {
    store<<<1, 1, 0, stream>>>(kept, 0);
    store<<<1, 1, 0, stream>>>(dropped, 0);  // CAUSE
    store<<<1, 1, 0, stream>>>(kept, 0);
  }));
  replay(exec, 4);
  cudaFree(dropped);  // RELATED
  replay(exec, 3);
}

SCENARIO(freed_address_is_allocated_again) {
  int* out = device_ints(kLargeBytes);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t exec = instantiate(capture(stream, [&] {
    store<<<1, 1, 0, stream>>>(out, kFar);  // CAUSE
  }));
  cudaFree(out);
  SHOW(device_ints(kLargeBytes) == out);
  replay(exec);
}

SCENARIO(added_node_faults) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = add_store(graph, {out, 0});
  cudaGraphNode_t second = add_store(graph, {out, kFar}, first);  // CAUSE
  add_store(graph, {out, 0}, second);
  replay(instantiate(graph));
}

SCENARIO(cloned_graph_faults) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph(), clone = nullptr;
  cudaGraphNode_t first = add_store(graph, {out, 0});
  add_store(graph, {out, kFar}, first);  // CAUSE
  cudaGraphClone(&clone, graph);
  cudaGraphDestroy(graph);
  replay(instantiate(clone));
}

SCENARIO(child_graph_faults) {
  int* out = device_ints();
  cudaGraph_t child = new_graph(), parent = new_graph();
  cudaGraphNode_t first = add_store(child, {out, 0});
  add_store(child, {out, kFar}, first);  // CAUSE
  cudaGraphNode_t before = add_store(parent, {out, 0}), nested = nullptr;
  cudaGraphAddChildGraphNode(&nested, parent, &before, 1, child);
  add_store(parent, {out, 0}, nested);
  replay(instantiate(parent));
}

SCENARIO(other_branch_has_finished) {
  int* out = device_ints();
  cudaStream_t trunk = new_stream(), branch = new_stream();
  replay(instantiate(capture(trunk, [&] {
    order(trunk, branch);
    noop<<<1, 1, 0, branch>>>();
    store_after<<<1, 1, 0, trunk>>>(out, kFar, 300);  // CAUSE
    order(branch, trunk);
    noop<<<1, 1, 0, trunk>>>();
  })));
}

SCENARIO(joining_node_faults) {
  int* out = device_ints();
  cudaStream_t trunk = new_stream(), branch = new_stream();
  replay(instantiate(capture(trunk, [&] {
    noop<<<1, 1, 0, trunk>>>();
    order(trunk, branch);
    noop<<<8, 256, 0, branch>>>();
    store<<<8, 256, 0, trunk>>>(out, 0);
    order(branch, trunk);
    store<<<1, 1, 0, trunk>>>(out, kFar);  // CAUSE
  })));
}

SCENARIO(other_branch_is_busy) {
  int* out = device_ints();
  cudaStream_t trunk = new_stream(), branch = new_stream();
  replay(instantiate(capture(trunk, [&] {
    noop<<<1, 1, 0, trunk>>>();
    order(trunk, branch);
    spin<<<1, 1, 0, branch>>>(kLongMs);               // BYSTANDER
    store_after<<<1, 1, 0, trunk>>>(out, kFar, 300);  // CAUSE
    order(branch, trunk);
    noop<<<1, 1, 0, trunk>>>();
  })));
}

SCENARIO(exec_update_brings_fault) {
  int* out = device_ints();
  cudaStream_t stream = new_stream();
  cudaGraphExec_t exec = instantiate(capture(stream, [&] {
    for (int i = 0; i < 3; ++i) store<<<1, 1, 0, stream>>>(out, 0);
  }));
  replay(exec);
  cudaGraph_t changed = capture(stream, [&] {
    store<<<1, 1, 0, stream>>>(out, 1);
    store<<<1, 1, 0, stream>>>(out, kFar);  // CAUSE
    store<<<1, 1, 0, stream>>>(out, 1);
  });
  cudaGraphExecUpdateResultInfo info;
  SHOW(cudaGraphExecUpdate(exec, changed, &info));
  replay(exec);
}

SCENARIO(exec_edit_brings_fault) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = add_store(graph, {out, 0});
  cudaGraphNode_t second = add_store(graph, {out, 0}, first);  // CAUSE
  cudaGraphExec_t exec = instantiate(graph);
  replay(exec, 2);
  const StoreNode far(out, kFar);
  SHOW(cudaGraphExecKernelNodeSetParams(exec, second, &far));  // RELATED
  replay(exec);
}

SCENARIO(node_edit_brings_fault) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = add_store(graph, {out, 0});
  cudaGraphNode_t second = add_store(graph, {out, 0}, first);  // CAUSE
  const StoreNode far(out, kFar);
  SHOW(cudaGraphKernelNodeSetParams(second, &far));  // RELATED
  replay(instantiate(graph));
}

SCENARIO(disabled_node_is_skipped) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = add_store(graph, {out, kFar});
  add_store(graph, {out, -kFar}, first);  // CAUSE
  cudaGraphExec_t exec = instantiate(graph);
  SHOW(cudaGraphNodeSetEnabled(exec, first, 0));
  replay(exec);
}

SCENARIO(launch_after_replay_faults) {
  int* out = device_ints();
  cudaGraph_t graph = new_graph();
  add_store(graph, {out, 0});
  cudaGraphLaunch(instantiate(graph), nullptr);
  store<<<1, 1>>>(out, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

// A graph with allocation nodes cannot be cloned.
SCENARIO(graph_with_allocation_faults) {
  device_ints();
  cudaStream_t stream = new_stream();
  replay(instantiate(capture(stream, [&] {
    int* scratch = nullptr;
    cudaMallocAsync(&scratch, 4096, stream);
    store<<<1, 1, 0, stream>>>(scratch, 0);
    store<<<1, 1, 0, stream>>>(scratch, kFar);  // CAUSE
    cudaFreeAsync(scratch, stream);
  })));
}

SCENARIO(healthy_graph_edits) {
  int* total = device_ints();
  cudaStream_t stream = new_stream();
  const auto chain = [&](int length, int amount) {
    return capture(stream, [&] {
      for (int i = 0; i < length; ++i) add<<<1, 1, 0, stream>>>(total, amount);
    });
  };
  cudaGraph_t graph = chain(5, 1);
  cudaGraphExec_t exec = instantiate(graph);
  replay(exec, 2);

  size_t nodes = 0, edges = 0, roots = 1;
  cudaGraphNode_t root = nullptr;
  cudaGraphGetNodes(graph, nullptr, &nodes);
  cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
  cudaGraphGetRootNodes(graph, &root, &roots);
  SHOW(nodes);
  SHOW(edges);

  cudaKernelNodeParams parameters;
  int amount = 1000;
  void* arguments[] = {&total, &amount};
  SHOW(cudaGraphKernelNodeGetParams(root, &parameters));
  parameters.kernelParams = arguments;
  SHOW(cudaGraphExecKernelNodeSetParams(exec, root, &parameters));
  replay(exec);

  cudaGraphExecUpdateResultInfo info;
  SHOW(cudaGraphExecUpdate(exec, chain(5, 10), &info));
  unsigned enabled = 9;
  SHOW(cudaGraphNodeSetEnabled(exec, root, 0));
  SHOW(cudaGraphNodeGetEnabled(exec, root, &enabled));
  SHOW(enabled);
  replay(exec);
  SHOW(cudaGraphExecDestroy(exec));
  SHOW(read_int(total));
}

// Trying an update and instantiating afresh when it fails is the documented pattern.
SCENARIO(healthy_refused_update) {
  int* out = device_ints();
  cudaGraph_t one = new_graph(), two = new_graph();
  add_store(one, {out, 0});
  add_store(two, {out, 1}, add_store(two, {out, 0}));
  cudaGraphExecUpdateResultInfo info;
  SHOW(cudaGraphExecUpdate(instantiate(one), two, &info));
  SHOW(info.result);
  cudaGetLastError();
  replay(instantiate(two));
}

SCENARIO(healthy_child_graph_edit) {
  int* out = device_ints();
  cudaGraph_t child = new_graph(), other = new_graph(), parent = new_graph();
  add_store(child, {out, 1});
  add_store(other, {out, 0});
  cudaGraphNode_t nested = nullptr;
  cudaGraphAddChildGraphNode(&nested, parent, nullptr, 0, child);
  cudaGraphExec_t exec = instantiate(parent);
  SHOW(cudaGraphExecChildGraphNodeSetParams(exec, nested, other));
  replay(exec);
  SHOW(read_int(out));
}

SCENARIO(healthy_instantiation_during_handshake) {
  int* out = device_ints();
  volatile int* flags = host_flags();
  cudaGraph_t graph = new_graph();
  add_store(graph, {out, 0});
  await_flag<<<1, 1, 0, new_stream()>>>(flags, kLongMs);
  cudaGraphExec_t exec = instantiate(graph);
  flags[0] = 42;
  replay(exec);
  SHOW(flags[1]);
}
