#include "instrument/graph_reader.h"

#include <unordered_map>

#include "driver/driver.h"
#include "state/kernel_work.h"

namespace cudatrace::instrument {
namespace {

class Reader {
 public:
  explicit Reader(CUcontext context) : context_(context) {}

  // Returns the subgraph's place in the list.
  std::size_t read(CUgraph graph) {
    Subgraph subgraph{graph};
    std::unordered_map<CUgraphNode, std::uint32_t> places;
    for (CUgraphNode handle : state::nodes_of(graph)) {
      CUgraph child = state::child_of(handle);
      const std::size_t inner = child != nullptr ? read(child) : 0;
      const auto place = static_cast<std::uint32_t>(contents.nodes.size());
      contents.nodes.push_back(read_node(handle));
      contents.handles.push_back(handle);
      places[handle] = place;
      subgraph.nodes.push_back(place);
      if (child == nullptr) continue;
      contents.subgraphs[inner].holder = place;
      // The holder stands for the end of its child.
      for (const std::uint32_t each : contents.subgraphs[inner].nodes)
        contents.nodes[each].successors.push_back({place});
    }
    subgraph.edges = read_edges(graph, places);
    for (const Edge& edge : subgraph.edges) link(edge.from, edge.to, edge.overlaps());
    contents.subgraphs.push_back(std::move(subgraph));
    return contents.subgraphs.size() - 1;
  }

  GraphContents contents;

 private:
  // What comes before a child graph comes before each of its nodes.
  void link(std::uint32_t from, std::uint32_t to, bool overlaps) {
    contents.nodes[from].successors.push_back({to, overlaps});
    for (const Subgraph& child : contents.subgraphs) {
      if (child.holder != to) continue;
      for (const std::uint32_t each : child.nodes) link(from, each, overlaps);
    }
  }

  std::vector<Edge> read_edges(CUgraph graph, const std::unordered_map<CUgraphNode, std::uint32_t>& places) {
    std::size_t count = 0;
    CUresult result = CT_DRIVER(cuGraphGetEdges)(graph, nullptr, nullptr, nullptr, &count);
    std::vector<CUgraphNode> from(count);
    std::vector<CUgraphNode> to(count);
    std::vector<CUgraphEdgeData> data(count);
    if (count != 0) result = CT_DRIVER(cuGraphGetEdges)(graph, from.data(), to.data(), data.data(), &count);
    if (result != CUDA_SUCCESS) {
      contents.obstacle = "a driver before CUDA 12.3 cannot show a graph's edges";
      return {};
    }
    std::vector<Edge> edges;
    edges.reserve(count);
    for (std::size_t i = 0; i < count; ++i) edges.push_back({places.at(from[i]), places.at(to[i]), data[i]});
    return edges;
  }

  state::Work read_kernel(CUgraphNode handle) {
    // The device's handle for such a node is of the program's own graph.
    CUlaunchAttributeValue updates{};
    CT_DRIVER(cuGraphKernelNodeGetAttribute)
    (handle, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &updates);
    if (updates.deviceUpdatableKernelNode.deviceUpdatable != 0)
      contents.obstacle = "a graph that the device may edit cannot be given markers";
    CUDA_KERNEL_NODE_PARAMS node{};
    if (CT_DRIVER(cuGraphKernelNodeGetParams)(handle, &node) != CUDA_SUCCESS)
      return {.kind = WorkKind::kernel};
    if (node.ctx != nullptr && node.ctx != context_) contents.obstacle = "the graph runs in another context";
    state::Work work =
        state::kernel_work(node.kern != nullptr ? reinterpret_cast<CUfunction>(node.kern) : node.func,
                           state::shape_of(node), node.kernelParams, node.extra);
    for (const auto id : {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}) {
      CUlaunchAttribute attribute{id};
      CT_DRIVER(cuGraphKernelNodeGetAttribute)(handle, id, &attribute.value);
      if (attribute.value.cooperative != 0) work.add_attribute(state::record_of(attribute));
    }
    return work;
  }

  static state::Work read_copy(CUgraphNode handle, CUgraphNodeType type) {
    state::Work work{.kind = WorkKind::copy};
    if (CUDA_MEMSET_NODE_PARAMS fill{}; type == CU_GRAPH_NODE_TYPE_MEMSET) {
      CT_DRIVER(cuGraphMemsetNodeGetParams)(handle, &fill);
      work.copy = {fill.dst, 0, fill.width * fill.height * fill.elementSize, true};
    } else if (CUDA_MEMCPY3D copy{}; CT_DRIVER(cuGraphMemcpyNodeGetParams)(handle, &copy) == CUDA_SUCCESS) {
      work.copy = {copy.dstDevice, copy.srcDevice, copy.WidthInBytes * copy.Height * copy.Depth};
    }
    return work;
  }

  state::Work read_work(CUgraphNode handle) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    CT_DRIVER(cuGraphNodeGetType)(handle, &type);
    switch (type) {
      case CU_GRAPH_NODE_TYPE_KERNEL:
        return read_kernel(handle);
      case CU_GRAPH_NODE_TYPE_MEMCPY:
      case CU_GRAPH_NODE_TYPE_MEMSET:
        return read_copy(handle, type);
      case CU_GRAPH_NODE_TYPE_HOST:
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return {.kind = WorkKind::wait};
      case CU_GRAPH_NODE_TYPE_GRAPH:
      case CU_GRAPH_NODE_TYPE_EMPTY:
      case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
        return {};
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      case CU_GRAPH_NODE_TYPE_MEM_FREE:
        contents.obstacle = "a graph that allocates or frees memory cannot be given markers";
        return {};
      default:
        contents.obstacle = "a graph with a conditional or unknown node cannot be given markers";
        return {.kind = WorkKind::opaque};
    }
  }

  state::GraphNode read_node(CUgraphNode handle) {
    const state::NodeOrigin origin = state::origin_of(handle);
    state::GraphNode node{read_work(handle), origin.edited_at};
    node.captured = origin.captured;
    node.work.stack = origin.stack;
    node.work.call = origin.call;
    node.work.launch = origin.launch;
    node.work.began = origin.tick;
    if (origin.library && origin.edited_at == StackId::none) state::attach(node.work, *origin.library);
    return node;
  }

  CUcontext context_;
};

}  // namespace

GraphContents read_graph(CUgraph graph, CUcontext context) {
  Reader reader(context);
  reader.read(graph);
  return std::move(reader.contents);
}

}  // namespace cudatrace::instrument
