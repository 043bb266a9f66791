// Hooks on graphs: where nodes come from, and the marked clones that stand in for the program's graphs.
#include "base/options.h"
#include "driver/scopes.h"
#include "instrument/executables.h"
#include "interpose/handles.h"
#include "interpose/hook.h"
#include "interpose/queueing.h"
#include "state/events.h"
#include "state/kernel_work.h"
#include "state/unknown_work.h"

namespace cudatrace::interpose {
namespace {

using driver::Object;
using instrument::Executable;
using instrument::StandIn;

// What a hook has put in place of the program's arguments.
struct Substitution : Memo {
  CallWords original{};
  std::shared_ptr<Executable> executable;
  std::unique_ptr<StandIn> stand_in;
  CUgraphNodeParams parameters{};
};

Substitution& substitute(Call& call) {
  auto& substitution = call.keep<Substitution>();
  substitution.original = call.arguments;
  return substitution;
}

// All that these hooks replace is in registers.
Substitution* restore(Call& call) {
  auto* substitution = call.kept<Substitution>();
  if (substitution != nullptr) call.arguments = substitution->original;
  return substitution;
}

bool following() { return options().attribution != Attribution::off; }

// Reading a dead graph, or a dead kernel's node, can crash where the program's own call only fails.
bool is_unreadable(CUgraph graph) {
  if (state::has_ended(Object::graph, graph)) return true;
  CUfunction kernel = state::dead_kernel_in(graph);
  state::set_dead_kernel(graph, kernel);
  return kernel != nullptr;
}

// The node's parameters, if the call gives them in the struct for all types and they are of this type.
const CUgraphNodeParams* general(view::Node given, CUgraphNodeType type) {
  return given.general() != nullptr && given.general()->type == type ? given.general() : nullptr;
}

CUgraph child_in(view::Node given) {
  const CUgraphNodeParams* parameters = general(given, CU_GRAPH_NODE_TYPE_GRAPH);
  return parameters != nullptr ? parameters->graph.graph : given.child();
}

// Every version of the struct begins alike; the second added `kern`.
std::optional<CUDA_KERNEL_NODE_PARAMS> kernel_in(view::Node given) {
  CUDA_KERNEL_NODE_PARAMS kernel{};
  if (const CUgraphNodeParams* parameters = general(given, CU_GRAPH_NODE_TYPE_KERNEL)) {
    std::memcpy(&kernel, &parameters->kernel, sizeof(kernel));
  } else if (given.old_kernel() != nullptr) {
    std::memcpy(&kernel, given.old_kernel(), sizeof(*given.old_kernel()));
  } else if (given.kernel() != nullptr) {
    kernel = *given.kernel();
  } else {
    return std::nullopt;
  }
  if (kernel.func == nullptr) kernel.func = reinterpret_cast<CUfunction>(kernel.kern);
  return kernel;
}

void describe_node(const Call& /*call*/, view::Node given, evidence::Refusal& failure) {
  if (const auto kernel = kernel_in(given)) {
    failure.launch = {state::shape_of(*kernel)};
    failure.set_function(kernel->func);
  }
}

void distrust_recorded_event(view::Node given) {
  if (const CUgraphNodeParams* parameters = general(given, CU_GRAPH_NODE_TYPE_EVENT_RECORD))
    state::distrust_event(parameters->eventRecord.event);
  if (given.has_recorded()) state::distrust_event(given.recorded());
}

void add_bodies(const Call& call, view::Node given) {
  const CUgraphNodeParams* parameters = general(given, CU_GRAPH_NODE_TYPE_CONDITIONAL);
  if (parameters == nullptr) return;
  for (CUgraph body : std::span(parameters->conditional.phGraph_out, parameters->conditional.size))
    state::add_object(Object::graph, body, {.made = call.stack});
}

void after_add_node(Call& call, view::Node given) {
  if (call.ok()) add_bodies(call, given);
  if (!call.ok() || !following()) return;
  CUgraphNode node = *given.made();
  state::set_origin(node, {.stack = call.stack,
                           .call = name_of(call),
                           .tick = state::next_tick(),
                           .captured = false,
                           .function = kernel_in(given).value_or(CUDA_KERNEL_NODE_PARAMS{}).func});
  distrust_recorded_event(given);
  CUgraph child = child_in(given);
  if (CUgraph embedded = child != nullptr ? state::child_of(node) : nullptr; embedded != child)
    state::copy_origins(child, embedded);
}

void after_edit_node(Call& call, view::Node given) {
  if (!call.ok() || !following()) return;
  state::NodeOrigin origin = state::origin_of(given.node());
  origin.edited_at = call.stack;
  if (const auto kernel = kernel_in(given)) origin.function = kernel->func;
  origin.tick = state::next_tick();
  state::set_origin(given.node(), origin);
  distrust_recorded_event(given);
}

void after_clone(Call& call, view::Clone clone) {
  if (!call.ok()) return;
  state::add_object(
      Object::graph, *clone.made(),
      {.context = state::find_object(Object::graph, clone.original()).context, .made = stack::capture()});
  if (following()) state::copy_origins(clone.original(), *clone.made());
}

void before_destroy(Call& call, view::DestroyGraph destroyed) {
  before_ending(call);
  if (!following() || state::has_ended(Object::graph, destroyed.graph())) return;
  state::forget_origins(destroyed.graph());
  instrument::release_clones_of(destroyed.graph());
}

void before_instantiate(Call& call, view::Instantiate given) {
  if (is_unreadable(given.graph())) return;
  const std::uint64_t flags = given.parameters() != nullptr ? given.parameters()->flags : given.flags();
  auto& stand_in = substitute(call).stand_in;
  stand_in = Executable::prepare(given.graph(), (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0);
  given.set_graph(stand_in->handle());
}

void adopt_stand_in(Call& call, view::Instantiate given) {
  const Substitution* substitution = restore(call);
  if (substitution == nullptr || !substitution->stand_in) return;
  StandIn& stand_in = *substitution->stand_in;
  // The markers may be what the driver minds. If not, the program gets the error of its own graph.
  if (!call.ok() && stand_in.marked) {
    stand_in.run_as_it_is("the driver refused the graph with markers in it");
    call.forward();
  }
  if (call.ok()) instrument::add_executable(*given.made(), std::move(stand_in));
}

void after_instantiate(Call& call, view::Instantiate given) {
  adopt_stand_in(call, given);
  if (!call.ok()) return;
  state::add_object(
      Object::executable, *given.made(),
      {.context = driver::current_context(), .made = following() ? call.stack : stack::capture()});
}

void before_update(Call& call, view::Update given) {
  if (is_unreadable(given.graph())) return;
  Substitution& substitution = substitute(call);
  substitution.executable = instrument::find_executable(given.executable());
  if (!substitution.executable) return;
  substitution.stand_in = substitution.executable->prepare_update(given.graph());
  given.set_graph(substitution.stand_in->handle());
}

void after_update(Call& call, view::Update given) {
  const Substitution* substitution = restore(call);
  if (substitution == nullptr || !substitution->stand_in) return;
  if (call.ok()) return substitution->executable->update(std::move(*substitution->stand_in));
  const auto& marked = substitution->stand_in->marked;
  if (!marked || call.code() != CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) return;
  if (CUgraphNode* node = given.error_node()) *node = marked->original_of(*node);
  if (CUgraphExecUpdateResultInfo* outcome = given.outcome()) {
    outcome->errorNode = marked->original_of(outcome->errorNode);
    outcome->errorFromNode = marked->original_of(outcome->errorFromNode);
  }
}

void before_edit(Call& call, view::Node given) {
  Substitution& substitution = substitute(call);
  const auto& executable = substitution.executable = instrument::find_executable(given.executable());
  if (!executable) return;
  CUgraphNode node = given.node();
  given.set_node(executable->driver_node(node));
  CUgraph child = child_in(given);
  if (child == nullptr || is_unreadable(child)) return;
  substitution.stand_in = executable->prepare_child(node, child);
  if (given.has_child()) return given.set_child(substitution.stand_in->handle());
  substitution.parameters = *given.general();
  substitution.parameters.graph.graph = substitution.stand_in->handle();
  given.set_general(&substitution.parameters);
}

void after_edit(Call& call, view::Node given) {
  const Substitution* substitution = restore(call);
  if (substitution == nullptr || !substitution->executable || !call.ok()) return;
  distrust_recorded_event(given);
  if (substitution->stand_in)
    return substitution->executable->replace_child(given.node(), std::move(*substitution->stand_in),
                                                   call.stack);
  std::optional<state::Work> work;
  if (const auto kernel = kernel_in(given))
    work = state::kernel_work(kernel->func, state::shape_of(*kernel), kernel->kernelParams, kernel->extra);
  substitution->executable->edit(given.node(), std::move(work), call.stack);
}

void before_executable_destroy(Call& call, view::Executable destroyed) {
  before_ending(call);
  instrument::remove_executable(destroyed.executable());
}

void before_launch(Call& call) { begin_work(call, call.stream_handle()); }

void after_launch(Call& call, view::Executable launched) {
  count_launch(call);
  if (state::unknown_calls_possible()) state::note_unknown_work();  // one may have edited the graph
  const auto executable = call.stream != nullptr && (call.ok() || launches_block())
                              ? instrument::find_executable(launched.executable())
                              : nullptr;
  end_work(call, call.stream_handle(),
           executable ? executable->next_replay() : state::Work{.kind = WorkKind::replay}, launches_block());
}

constexpr std::uint8_t kFlags = Hook::kStack | Hook::kFollowing;
constexpr auto kHooks = std::to_array<Hook>({
    hook<view::ExecutableLaunch, before_launch, after_launch>(kFlags, state::Waiting::gpu),
    hook<view::ExecutableDestroy, before_executable_destroy, after_ending>(),
    hook<view::NodeAdd, nullptr, after_add_node, describe_node>(kFlags),
    hook<view::NodeEdit, nullptr, after_edit_node, describe_node>(kFlags),
    hook<view::NodeEditExecutable, before_edit, after_edit, describe_node>(kFlags),
    hook<view::NodeEnabling, before_edit, restore>(Hook::kFollowing),
    hook<view::Clone, nullptr, after_clone>(),
    hook<view::DestroyGraph, before_destroy, after_ending>(),
    hook<view::Instantiate, before_instantiate, after_instantiate>(kFlags),
    hook<view::Update, before_update, after_update>(kFlags),
});

}  // namespace

std::span<const Hook> graph_hooks() { return kHooks; }

}  // namespace cudatrace::interpose
