#include "state/graphs.h"

#include <unordered_map>

#include "base/per_process.h"
#include "driver/driver.h"
#include "state/objects.h"

namespace cudatrace::state {
namespace {

// Nodes can vanish unseen, as in a failed capture.
constexpr std::size_t kMostOrigins = 200'000;

struct Origins {
  std::mutex mutex;
  std::unordered_map<CUgraphNode, NodeOrigin> by_node;
};

constinit PerProcess<Origins> origins;

}  // namespace

void set_origin(CUgraphNode node, const NodeOrigin& origin) {
  const std::lock_guard lock(origins->mutex);
  if (origins->by_node.size() >= kMostOrigins) origins->by_node.clear();
  origins->by_node[node] = origin;
}

NodeOrigin origin_of(CUgraphNode node) {
  const std::lock_guard lock(origins->mutex);
  const auto found = origins->by_node.find(node);
  return found != origins->by_node.end() ? found->second : NodeOrigin{};
}

CUfunction dead_kernel_in(CUgraph graph) {
  for (CUgraphNode node : nodes_of(graph)) {
    if (CUfunction function = origin_of(node).function) {
      if (has_ended(driver::Object::kernel, function)) return function;
    } else if (CUgraph child = child_of(node)) {
      if (CUfunction inner = dead_kernel_in(child)) return inner;
    }
  }
  return nullptr;
}

void copy_origins(CUgraph original, CUgraph clone) {
  for (CUgraphNode node : nodes_of(original)) {
    CUgraphNode copy = nullptr;
    if (CT_DRIVER(cuGraphNodeFindInClone)(&copy, node, clone) != CUDA_SUCCESS) return;
    set_origin(copy, origin_of(node));
    if (CUgraph child = child_of(node)) copy_origins(child, child_of(copy));
  }
}

void forget_origins(CUgraph graph) {
  for (CUgraphNode node : nodes_of(graph)) {
    if (CUgraph child = child_of(node)) forget_origins(child);
    const std::lock_guard lock(origins->mutex);
    origins->by_node.erase(node);
  }
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::size_t count = 0;
  if (CT_DRIVER(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return {};
  std::vector<CUgraphNode> nodes(count);
  if (CT_DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count) != CUDA_SUCCESS) return {};
  return nodes;
}

CUgraph child_of(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  CUgraph child = nullptr;
  CT_DRIVER(cuGraphNodeGetType)(node, &type);
  if (type == CU_GRAPH_NODE_TYPE_GRAPH) CT_DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child);
  return child;
}

std::vector<CUgraphNode> capture_front(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  const CUresult result =
      CT_DRIVER(cuStreamGetCaptureInfo)(stream, &status, nullptr, nullptr, &nodes, &edges, &count);
  if (result != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {};
  return {nodes, nodes + count};
}

}  // namespace cudatrace::state
