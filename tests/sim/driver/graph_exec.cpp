// Instantiated graphs: replays, in which branches run side by side, and updates.
#include <algorithm>

#include "capture.h"
#include "module.h"

struct CUgraphExec_st {};

namespace sim {
namespace {

struct Step;
// A replay keeps the plan that it began with; an update makes a new one.
using Plan = std::vector<Step>;

struct Step {
  std::uint64_t node_id;  // the node that it was first instantiated from, through all updates
  CUgraphNodeType type;
  Work work;
  std::shared_ptr<const Plan> child;
  bool enabled = true;
  size_t dependency_count = 0;
  std::vector<size_t> dependents;
};

struct Exec : CUgraphExec_st {
  std::shared_ptr<const Plan> plan;
  Point last_replay;
};

struct Replay {
  std::vector<size_t> dependencies_left;
  std::vector<std::pair<size_t, Progress>> running;
};

Work replay(const std::shared_ptr<const Plan>& plan);

std::shared_ptr<Plan> make_plan(const Graph& graph) {
  auto plan = std::make_shared<Plan>();
  std::unordered_map<CUgraphNode, size_t> index;
  for (Node* node : graph.nodes) {
    index[node] = plan->size();
    Step& step = plan->emplace_back(Step{node->id, node->type, node->work});
    if (node->child == nullptr) continue;
    step.child = make_plan(*node->child);
    step.work = replay(step.child);
  }
  for (const Edge& edge : graph.edges) {
    (*plan)[index[edge.from]].dependents.push_back(index[edge.to]);
    ++(*plan)[index[edge.to]].dependency_count;
  }
  for (Step& step : *plan) std::sort(step.dependents.begin(), step.dependents.end());
  return plan;
}

std::shared_ptr<Replay> begin_replay(const Plan& plan) {
  auto state = std::make_shared<Replay>();
  for (size_t i = 0; i < plan.size(); ++i) {
    state->dependencies_left.push_back(plan[i].dependency_count);
    if (plan[i].dependency_count == 0) state->running.emplace_back(i, Progress{});
  }
  return state;
}

CUresult advance(const Plan& plan, Replay& state) {
  for (size_t i = 0; i < state.running.size();) {
    const Step& step = plan[state.running[i].first];
    const CUresult result = step.work && step.enabled ? step.work(state.running[i].second) : CUDA_SUCCESS;
    if (result == CUDA_ERROR_NOT_READY) {
      ++i;
      continue;
    }
    if (result != CUDA_SUCCESS) return result;
    state.running.erase(state.running.begin() + i);
    for (const size_t next : step.dependents) {
      if (--state.dependencies_left[next] == 0) state.running.emplace_back(next, Progress{});
    }
  }
  return state.running.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

Work replay(const std::shared_ptr<const Plan>& plan) {
  return [plan](Progress& progress) {
    if (!progress.state) progress.state = begin_replay(*plan);
    return advance(*plan, *static_cast<Replay*>(progress.state.get()));
  };
}

bool same_shape(const Plan& first, const Plan& second) {
  return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [](const Step& a, const Step& b) {
                      return a.type == b.type && a.dependents == b.dependents &&
                             (!a.child || same_shape(*a.child, *b.child));
                    });
}

Exec& exec_at(CUgraphExec handle) { return lookup<Exec>(handle, CUDA_ERROR_INVALID_VALUE); }

size_t step_index(const Plan& plan, CUgraphNode node) {
  const std::uint64_t id = node_at(node).id;
  const auto found =
      std::find_if(plan.begin(), plan.end(), [&](const Step& step) { return step.node_id == id; });
  require(found != plan.end(), CUDA_ERROR_INVALID_VALUE, "The node is not in the instantiated graph");
  return found - plan.begin();
}

Step& step_to_edit(CUgraphExec handle, CUgraphNode node) {
  Exec& exec = exec_at(handle);
  const auto plan = std::make_shared<Plan>(*exec.plan);
  exec.plan = plan;
  return (*plan)[step_index(*plan, node)];
}

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long) {
  return call([&] {
    healthy_context();
    for (const Node* node : graph_at(graph).nodes) {
      if (node->kernel.func != nullptr) lookup<Function>(node->kernel.func, CUDA_ERROR_UNKNOWN);
    }
    *exec = &(create<Exec>() = {.plan = make_plan(graph_at(graph))});
  });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* exec, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  const CUresult result = cuGraphInstantiateWithFlags(exec, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out =
      result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  return result;
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return call([&] { destroy<Exec>(exec); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return call([&] {
    Exec& exec = exec_at(handle);
    Stream& stream = stream_at(stream_handle);
    forbid_while_capturing(stream);
    submit_wait(stream, exec.last_replay);  // replays of one graph never overlap
    submit(stream, replay(exec.plan));
    exec.last_replay = end_of(stream);
  });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return call([&] {
    Exec& exec = exec_at(handle);
    const auto plan = make_plan(graph_at(graph));
    const bool possible = same_shape(*exec.plan, *plan);
    *info = {possible ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
    require(possible, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    for (size_t i = 0; i < plan->size(); ++i) {
      (*plan)[i].node_id = (*exec.plan)[i].node_id;
      (*plan)[i].enabled = (*exec.plan)[i].enabled;
    }
    exec.plan = plan;
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call([&] {
    Launch launch = prepare_launch(current_context(), *parameters);
    step_to_edit(exec, node).work = std::move(launch);
  });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec exec, CUgraphNode node, CUgraph child) {
  return call([&] {
    Step& step = step_to_edit(exec, node);
    const auto plan = make_plan(graph_at(child));
    require(step.child && same_shape(*step.child, *plan));
    step.child = plan;
    step.work = replay(plan);
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec exec, CUgraphNode node, unsigned enabled) {
  return call([&] { step_to_edit(exec, node).enabled = enabled != 0; });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec exec, CUgraphNode node, unsigned* enabled) {
  return call([&] {
    const Plan& plan = *exec_at(exec).plan;
    *enabled = plan[step_index(plan, node)].enabled;
  });
}
