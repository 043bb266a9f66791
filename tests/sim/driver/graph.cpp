#include "graph.h"

#include <algorithm>

namespace sim {
namespace {

Node& node_in(const Graph& graph, CUgraphNode handle) {
  Node& node = node_at(handle);
  require(node.graph == &graph);
  return node;
}

Node& node_of_type(CUgraphNode handle, CUgraphNodeType type) {
  Node& node = node_at(handle);
  require(node.type == type);
  return node;
}

Graph& clone(const Graph& original) {
  for (const Node* node : original.nodes) {
    require(node->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && node->type != CU_GRAPH_NODE_TYPE_MEM_FREE,
            CUDA_ERROR_NOT_SUPPORTED);
  }
  auto& graph = create<Graph>();
  std::unordered_map<CUgraphNode, CUgraphNode> copies;
  for (Node* node : original.nodes) {
    Node& copy = add_node(graph, node->type, {});
    copy.cloned_from = node->id;
    copy.work = node->work;
    copy.kernel = node->kernel;
    if (node->child != nullptr) copy.child = &clone(*node->child);
    copies[node] = &copy;
  }
  for (const Edge& edge : original.edges)
    graph.edges.push_back({copies[edge.from], copies[edge.to], edge.data});
  return graph;
}

// Answers a query for a list: with no array, only its length.
template <typename T>
void copy_out(const std::vector<T>& items, T* out, size_t capacity) {
  for (size_t i = 0; out != nullptr && i < capacity; ++i) out[i] = i < items.size() ? items[i] : T{};
}

void list_nodes(const std::vector<CUgraphNode>& nodes, CUgraphNode* out, size_t* count) {
  copy_out(nodes, out, *count);
  *count = out != nullptr ? std::min(*count, nodes.size()) : nodes.size();
}

// The nodes at the `far` end of the edges whose `near` end is the node.
void list_neighbours(CUgraphNode node, CUgraphNode Edge::*near, CUgraphNode Edge::*far, CUgraphNode* out,
                     CUgraphEdgeData* data_out, size_t* count) {
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> data;
  for (const Edge& edge : node_at(node).graph->edges) {
    if (edge.*near != node) continue;
    nodes.push_back(edge.*far);
    data.push_back(edge.data);
  }
  copy_out(data, data_out, *count);
  list_nodes(nodes, out, count);
}

auto find_edge(Graph& graph, CUgraphNode from, CUgraphNode to) {
  return std::find_if(graph.edges.begin(), graph.edges.end(),
                      [&](const Edge& edge) { return edge.from == from && edge.to == to; });
}

}  // namespace

Node& add_node(Graph& graph, CUgraphNodeType type, std::span<const CUgraphNode> dependencies) {
  static std::uint64_t last_id = 0;
  for (CUgraphNode dependency : dependencies) node_in(graph, dependency);
  auto& node = create<Node>() = {.type = type, .graph = &graph, .id = ++last_id};
  graph.nodes.push_back(&node);
  for (CUgraphNode dependency : dependencies) graph.edges.push_back({dependency, &node});
  return node;
}

void set_kernel(Node& node, const CUDA_KERNEL_NODE_PARAMS& parameters, Launch launch) {
  const void* handle = parameters.func != nullptr ? static_cast<void*>(parameters.func) : parameters.kern;
  Function& function = launchable(handle, launch.context->device);
  node.kernel = parameters;
  node.kernel.func = &function;
  node.kernel.kern = function.kernel;
  node.kernel.ctx = const_cast<Context*>(launch.context);
  node.kernel.extra = nullptr;
  node.work = std::move(launch);
}

void destroy_graph(Graph& graph) {
  for (const Node* node : graph.nodes) {
    if (node->child != nullptr) destroy_graph(*node->child);
    destroy<Node>(node);
  }
  destroy<Graph>(&graph);
}

}  // namespace sim

using namespace sim;

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return call([&] { *graph = &create<Graph>(); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { destroy_graph(graph_at(graph)); });
}

CUresult cuGraphClone(CUgraph* copy, CUgraph original) {
  return call([&] { *copy = &clone(graph_at(original)); });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* copy, CUgraphNode original, CUgraph graph) {
  return call([&] {
    const auto& nodes = graph_at(graph).nodes;
    const std::uint64_t id = node_at(original).id;
    const auto found =
        std::find_if(nodes.begin(), nodes.end(), [&](Node* node) { return node->cloned_from == id; });
    require(found != nodes.end());
    *copy = *found;
  });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             size_t count) {
  return call([&] { *node = &add_node(graph_at(graph), CU_GRAPH_NODE_TYPE_EMPTY, {dependencies, count}); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call([&] {
    Launch launch = prepare_launch(current_context(), *parameters);
    Node& node = add_node(graph_at(graph), CU_GRAPH_NODE_TYPE_KERNEL, {dependencies, count});
    set_kernel(node, *parameters, std::move(launch));
    *handle = &node;
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, CUgraph child) {
  return call([&] {
    Graph& copy = clone(graph_at(child));
    Node& node = add_node(graph_at(graph), CU_GRAPH_NODE_TYPE_GRAPH, {dependencies, count});
    node.child = &copy;
    *handle = &node;
  });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return call([&] { *graph = node_of_type(node, CU_GRAPH_NODE_TYPE_GRAPH).child; });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call([&] {
    Node& node = node_of_type(handle, CU_GRAPH_NODE_TYPE_KERNEL);
    Launch& launch = *node.work.target<Launch>();
    node.argument_pointers.clear();
    for (const Parameter& parameter : launch.behaviour->parameters) {
      node.argument_pointers.push_back(&launch.arguments[parameter.offset]);
    }
    *parameters = node.kernel;
    parameters->kernelParams = node.argument_pointers.data();
  });
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call([&] {
    set_kernel(node_of_type(node, CU_GRAPH_NODE_TYPE_KERNEL), *parameters,
               prepare_launch(current_context(), *parameters));
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return call([&] { *type = node_at(node).type; });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  return call([&] {
    const Graph& graph = graph_at(handle);
    list_nodes({graph.nodes.begin(), graph.nodes.end()}, nodes, count);
  });
}

CUresult cuGraphGetRootNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  return call([&] {
    const Graph& graph = graph_at(handle);
    std::vector<CUgraphNode> roots(graph.nodes.begin(), graph.nodes.end());
    for (const Edge& edge : graph.edges) std::erase(roots, edge.to);
    list_nodes(roots, nodes, count);
  });
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
                         size_t* count) {
  return call([&] {
    const auto& edges = graph_at(graph).edges;
    *count = from != nullptr ? std::min(*count, edges.size()) : edges.size();
    for (size_t i = 0; from != nullptr && i < *count; ++i) {
      from[i] = edges[i].from;
      to[i] = edges[i].to;
      if (data != nullptr) data[i] = edges[i].data;
    }
  });
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                    size_t* count) {
  return call([&] { list_neighbours(node, &Edge::to, &Edge::from, nodes, data, count); });
}

CUresult cuGraphNodeGetDependentNodes(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                      size_t* count) {
  return call([&] { list_neighbours(node, &Edge::from, &Edge::to, nodes, data, count); });
}

CUresult cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* data, size_t count) {
  return call([&] {
    Graph& graph = graph_at(handle);
    for (size_t i = 0; i < count; ++i) {
      require(find_edge(graph, from[i], to[i]) == graph.edges.end());
      graph.edges.push_back(
          {&node_in(graph, from[i]), &node_in(graph, to[i]), data != nullptr ? data[i] : CUgraphEdgeData{}});
    }
  });
}

CUresult cuGraphRemoveDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData*, size_t count) {
  return call([&] {
    Graph& graph = graph_at(handle);
    for (size_t i = 0; i < count; ++i) {
      const auto edge = find_edge(graph, from[i], to[i]);
      require(edge != graph.edges.end());
      graph.edges.erase(edge);
    }
  });
}
