#include "runtime.h"

using namespace sim;

namespace {

// Converts on the way into a driver call, and lives until that call returns.
struct NodeParameters : CUDA_KERNEL_NODE_PARAMS {
  explicit NodeParameters(const cudaKernelNodeParams* given)
      : CUDA_KERNEL_NODE_PARAMS{
            kernel_handle(given->func), given->gridDim.x,  given->gridDim.y,  given->gridDim.z,
            given->blockDim.x,          given->blockDim.y, given->blockDim.z, given->sharedMemBytes,
            given->kernelParams,        given->extra} {}

  const CUDA_KERNEL_NODE_PARAMS* get() const { return this; }
};

}  // namespace

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) { FORWARD(cuGraphCreate, graph, flags); }

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { FORWARD(cuGraphDestroy, graph); }

cudaError_t cudaGraphClone(cudaGraph_t* copy, cudaGraph_t graph) { FORWARD(cuGraphClone, copy, graph); }

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  FORWARD(cuGraphAddKernelNode, node, graph, dependencies, count, NodeParameters(parameters).get());
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                  const cudaGraphNode_t* dependencies, size_t count) {
  FORWARD(cuGraphAddEmptyNode, node, graph, dependencies, count);
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* dependencies, size_t count, cudaGraph_t child) {
  FORWARD(cuGraphAddChildGraphNode, node, graph, dependencies, count, child);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  FORWARD(cuGraphGetNodes, graph, nodes, count);
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  FORWARD(cuGraphGetRootNodes, graph, nodes, count);
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* parameters) {
  return with_context([&] {
    CUDA_KERNEL_NODE_PARAMS found{};
    DRIVER(cuGraphKernelNodeGetParams)(node, &found);
    *parameters = {const_cast<void*>(host_function_of(found.kern)),
                   {found.gridDimX, found.gridDimY, found.gridDimZ},
                   {found.blockDimX, found.blockDimY, found.blockDimZ},
                   found.sharedMemBytes,
                   found.kernelParams};
  });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
  FORWARD(cuGraphKernelNodeSetParams, node, NodeParameters(parameters).get());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags) {
  FORWARD(cuGraphInstantiateWithFlags, exec, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                          unsigned long long flags) {
  FORWARD(cuGraphInstantiateWithFlags, exec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
  FORWARD(cuGraphLaunch, exec, stream);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) { FORWARD(cuGraphExecDestroy, exec); }

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t exec, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  FORWARD(cuGraphExecUpdate, exec, graph, reinterpret_cast<CUgraphExecUpdateResultInfo*>(info));
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  FORWARD(cuGraphExecKernelNodeSetParams, exec, node, NodeParameters(parameters).get());
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                 cudaGraph_t child) {
  FORWARD(cuGraphExecChildGraphNodeSetParams, exec, node, child);
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t exec, cudaGraphNode_t node, unsigned enabled) {
  FORWARD(cuGraphNodeSetEnabled, exec, node, enabled);
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t exec, cudaGraphNode_t node, unsigned* enabled) {
  FORWARD(cuGraphNodeGetEnabled, exec, node, enabled);
}

SIM_PER_THREAD_VARIANT(cudaGraphLaunch, cudaGraphLaunch_ptsz)
