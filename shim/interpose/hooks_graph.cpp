// Hooks on graphs: where nodes come from, and the marked clones that stand in for the program's graphs.
#include "base/options.h"
#include "instrument/executables.h"
#include "interpose/queueing.h"
#include "state/events.h"
#include "state/unknown_work.h"

namespace cudatrace::interpose {
namespace {

using instrument::Executable;
using instrument::StandIn;

// What a hook has put in place of the program's arguments.
struct Substitution {
  CallWords original;
  std::shared_ptr<Executable> executable;
  std::unique_ptr<StandIn> stand_in;
  CUgraphNodeParams parameters{};
};

Substitution& substitute(Call& call) {
  auto* substitution = new Substitution{call.arguments};
  call.kept = substitution;
  return *substitution;
}

std::unique_ptr<Substitution> restore(Call& call) {
  std::unique_ptr<Substitution> substitution(static_cast<Substitution*>(call.kept));
  if (substitution) call.arguments = substitution->original;
  return substitution;
}

bool following() { return options().attribution != Attribution::off; }

bool is(const Call& call, std::string_view part) {
  return std::string_view(call.entry.base).find(part) != std::string_view::npos;
}

// The parameters of a node, where a call gives them in one of the general structs.
const CUgraphNodeParams* general_parameters(const Call& call) {
  const bool general =
      is(call, "cuGraphAddNode") || is(call, "cuGraphNodeSetParams") || is(call, "cuGraphExecNodeSetParams");
  return general ? reinterpret_cast<const CUgraphNodeParams*>(call.named({"nodeParams"}).value_or(0))
                 : nullptr;
}

CUgraph child_argument(const Call& call) {
  const CUgraphNodeParams* general = general_parameters(call);
  if (general != nullptr) return general->type == CU_GRAPH_NODE_TYPE_GRAPH ? general->graph.graph : nullptr;
  return reinterpret_cast<CUgraph>(call.named({"childGraph"}).value_or(0));
}

// Every version of the struct begins alike; the second added `kern`.
std::optional<CUDA_KERNEL_NODE_PARAMS> kernel_argument(const Call& call) {
  CUDA_KERNEL_NODE_PARAMS kernel{};
  const auto* given = reinterpret_cast<const void*>(call.named({"nodeParams"}).value_or(0));
  if (const CUgraphNodeParams* general = general_parameters(call)) {
    if (general->type != CU_GRAPH_NODE_TYPE_KERNEL) return std::nullopt;
    std::memcpy(&kernel, &general->kernel, sizeof(kernel));
  } else if (is(call, "KernelNode") && given != nullptr) {
    std::memcpy(&kernel, given,
                call.entry.version == 1 ? sizeof(CUDA_KERNEL_NODE_PARAMS_v1) : sizeof(kernel));
  } else {
    return std::nullopt;
  }
  if (kernel.func == nullptr) kernel.func = reinterpret_cast<CUfunction>(kernel.kern);
  return kernel;
}

void describe_node(const Call& call, evidence::Refusal& failure) {
  if (const auto kernel = kernel_argument(call)) {
    failure.launch = {instrument::shape_of(*kernel)};
    failure.set_function(kernel->func);
  }
}

void distrust_recorded_event(const Call& call) {
  const CUgraphNodeParams* general = general_parameters(call);
  if (general != nullptr && general->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
    state::distrust_event(general->eventRecord.event);
  if (is(call, "EventRecordNode"))
    state::distrust_event(reinterpret_cast<CUevent>(call.named({"event"}).value_or(0)));
}

void after_add_node(Call& call) {
  if (!call.ok() || !following()) return;
  CUgraphNode node = *call.get<CUgraphNode*>(0);
  state::set_origin(
      node, {.stack = call.stack, .call = name_of(call), .tick = state::next_tick(), .captured = false});
  distrust_recorded_event(call);
  CUgraph given = child_argument(call);
  if (CUgraph embedded = given != nullptr ? state::child_of(node) : nullptr; embedded != given)
    state::copy_origins(given, embedded);
}

void after_edit_node(Call& call) {
  if (!call.ok() || !following()) return;
  CUgraphNode node = call.get<CUgraphNode>(0);
  state::NodeOrigin origin = state::origin_of(node);
  origin.edited_at = call.stack;
  origin.tick = state::next_tick();
  state::set_origin(node, origin);
  distrust_recorded_event(call);
}

void after_clone(Call& call) {
  if (call.ok() && following()) state::copy_origins(call.get<CUgraph>(1), *call.get<CUgraph*>(0));
}

void before_destroy(Call& call) {
  state::forget_origins(call.get<CUgraph>(0));
  instrument::release_clones_of(call.get<CUgraph>(0));
}

void before_instantiate(Call& call) {
  std::uint64_t flags = call.named({"flags"}).value_or(0);
  if (const auto parameters = call.named({"instantiateParams"}).value_or(0); parameters != 0) {
    flags = reinterpret_cast<const CUDA_GRAPH_INSTANTIATE_PARAMS*>(parameters)->flags;
  }
  Substitution& substitution = substitute(call);
  substitution.stand_in =
      Executable::prepare(call.get<CUgraph>(1), (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0);
  call.set(1, substitution.stand_in->handle());
}

void after_instantiate(Call& call) {
  const auto substitution = restore(call);
  if (!substitution || !substitution->stand_in) return;
  StandIn& stand_in = *substitution->stand_in;
  // The markers may be what the driver minds. If not, the program gets the error of its own graph.
  if (!call.ok() && stand_in.marked) {
    stand_in.run_as_it_is("the driver refused the graph with markers in it");
    call.result = forward(call.target, call.arguments);
  }
  if (call.ok()) instrument::add_executable(*call.get<CUgraphExec*>(0), std::move(stand_in));
}

void before_update(Call& call) {
  Substitution& substitution = substitute(call);
  substitution.executable = instrument::find_executable(call.get<CUgraphExec>(0));
  if (!substitution.executable) return;
  substitution.stand_in = substitution.executable->prepare_update(call.get<CUgraph>(1));
  call.set(1, substitution.stand_in->handle());
}

void after_update(Call& call) {
  const auto substitution = restore(call);
  if (!substitution || !substitution->stand_in) return;
  if (call.ok()) return substitution->executable->update(std::move(*substitution->stand_in));
  const auto& marked = substitution->stand_in->marked;
  if (!marked || call.code() != CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE || call.get<void*>(2) == nullptr) return;
  if (call.entry.version == 1) {
    *call.get<CUgraphNode*>(2) = marked->original_of(*call.get<CUgraphNode*>(2));
  } else {
    auto& outcome = *call.get<CUgraphExecUpdateResultInfo*>(2);
    outcome.errorNode = marked->original_of(outcome.errorNode);
    outcome.errorFromNode = marked->original_of(outcome.errorFromNode);
  }
}

// All these take the executable graph first and one of its nodes second.
void before_edit(Call& call) {
  Substitution& substitution = substitute(call);
  const auto& executable = substitution.executable = instrument::find_executable(call.get<CUgraphExec>(0));
  if (!executable) return;
  CUgraphNode node = call.get<CUgraphNode>(1);
  call.set(1, executable->driver_node(node));
  CUgraph child = child_argument(call);
  if (child == nullptr) return;
  substitution.stand_in = executable->prepare_child(node, child);
  if (const CUgraphNodeParams* general = general_parameters(call)) {
    substitution.parameters = *general;
    substitution.parameters.graph.graph = substitution.stand_in->handle();
    call.set(2, &substitution.parameters);
  } else {
    call.set(2, substitution.stand_in->handle());
  }
}

void after_edit(Call& call) {
  const auto substitution = restore(call);
  if (!substitution || !substitution->executable || !call.ok() || is(call, "Enabled")) return;
  distrust_recorded_event(call);
  CUgraphNode node = call.get<CUgraphNode>(1);
  if (substitution->stand_in)
    return substitution->executable->replace_child(node, std::move(*substitution->stand_in), call.stack);
  std::optional<state::Work> work;
  if (const auto kernel = kernel_argument(call)) {
    work = instrument::kernel_work(kernel->func, instrument::shape_of(*kernel), kernel->kernelParams,
                                   kernel->extra);
  }
  substitution->executable->edit(node, std::move(work), call.stack);
}

void before_executable_destroy(Call& call) { instrument::remove_executable(call.get<CUgraphExec>(0)); }

void before_launch(Call& call) { begin_work(call, call.stream_handle()); }

void after_launch(Call& call) {
  count_launch(call);
  if (state::unknown_calls_possible()) state::note_unknown_work();  // one may have edited the graph
  const auto executable = call.stream != nullptr && (call.ok() || launches_block())
                              ? instrument::find_executable(call.get<CUgraphExec>(0))
                              : nullptr;
  end_work(call, call.stream_handle(),
           executable ? executable->next_replay() : state::Work{.kind = WorkKind::replay}, launches_block());
}

constexpr std::uint8_t kTraits = Hook::kStack | Hook::kFollowing;

constexpr Hook editing(std::string_view name) {
  return {name, nullptr, after_edit_node, describe_node, kTraits};
}

constexpr auto kHooks = std::to_array<Hook>({
    {"cuGraphLaunch", before_launch, after_launch, nullptr, kTraits, state::Waiting::gpu},
    {.name = "cuGraphAddDependencies"},
    {"cuGraphAdd*", nullptr, after_add_node, describe_node, kTraits},
    editing("cuGraphNodeSetParams"),
    editing("cuGraphKernelNodeSetParams"),
    editing("cuGraphMemcpyNodeSetParams"),
    editing("cuGraphMemsetNodeSetParams"),
    editing("cuGraphEventRecordNodeSetEvent"),
    {.name = "cuGraphClone", .after = after_clone},
    {.name = "cuGraphDestroy", .before = before_destroy, .traits = Hook::kFollowing},
    {"cuGraphInstantiate*", before_instantiate, after_instantiate, nullptr, kTraits},
    {"cuGraphExecUpdate", before_update, after_update, nullptr, kTraits},
    {.name = "cuGraphExecDestroy", .before = before_executable_destroy, .traits = Hook::kFollowing},
    {.name = "cuGraphExecGetFlags"},
    {.name = "cuGraphExecGetId"},
    {"cuGraphExec*", before_edit, after_edit, describe_node, kTraits},
    {"cuGraphNodeSetEnabled", before_edit, after_edit, nullptr, Hook::kFollowing},
    {"cuGraphNodeGetEnabled", before_edit, after_edit, nullptr, Hook::kFollowing},
});

}  // namespace

std::span<const Hook> graph_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
