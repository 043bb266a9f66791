#include "evidence/operation.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "evidence/inductor.h"
#include "evidence/records.h"
#include "stack/autograd.h"
#include "stack/model.h"

namespace cudatrace::evidence {
namespace {

using explain::Operation;
using explain::Site;

// Bounds the files that are read for a long list of candidates.
constexpr std::size_t kMostCompiled = 4;

// A library's other lines, as in tokenizer(text).to("cuda"), tell less than the user's.
void prefer_layer(Site& site) {
  if (!site) return;
  const std::vector<Frame> frames = stack::resolve_symbols(site.stack);
  if (const Frame* layer = stack::layer_frame(frames)) site.place = stack::place(*layer);
}

Site forward_site(StackId forward) {
  if (forward == StackId::none) return {};
  const std::vector<Frame> frames = stack::resolve_symbols(forward);
  const Frame* model = stack::model_frame(frames);
  return {forward, model != nullptr ? stack::place(*model) : stack::place(forward)};
}

Operation operation_at(StackId stack, const std::vector<Frame>& frames) {
  stack::BackwardNode node = stack::node_of(stack);
  const bool recomputes = std::ranges::any_of(stack::inside_node(frames), [](const Frame& each) {
    return each.file.ends_with("/torch/utils/checkpoint.py");
  });
  return {.names = stack::operations_in(frames),
          .node = node.name,
          .forward = forward_site(node.forward),
          .recomputes = recomputes && !node.name.empty()};
}

struct Origin {
  Operation operation;
  std::string place;  // empty if the user's call is the line that matters
  std::size_t triton_arguments = 0;
};

class Origins {
 public:
  explicit Origins(const explain::Readings& readings)
      : assertion_(readings.assertions.empty() ? "" : readings.assertions.front().text) {}

  void add_to(explain::Work& work, bool is_candidate) {
    Site& site = work.node && work.node->made ? work.node->made : work.queued;
    const auto [entry, is_new] = known_.try_emplace(site.stack);
    if (is_new) entry->second = find(site.stack, is_candidate);
    const Origin& origin = entry->second;
    work.operation = origin.operation;
    if (!origin.place.empty()) site.place = origin.place;
    drop_last_arguments(work, origin.triton_arguments);
    for (explain::Pointer& each : work.pointers) {
      if (!each.where.block.made.place.empty()) prefer_layer(each.where.block.made);
    }
  }

 private:
  Origin find(StackId stack, bool is_candidate) {
    const std::vector<Frame> frames = stack::resolve_symbols(stack);
    Origin origin{operation_at(stack, frames), "", stack::triton_arguments(stack)};
    Operation& operation = origin.operation;
    if (is_candidate) add_compiled(operation, frames);
    if (const Frame* model = stack::model_frame(frames)) origin.place = stack::place(*model);
    // A Function's backward() and a recomputed layer have lines of their own. PyTorch's nodes have none.
    if (origin.place.empty() && std::ranges::none_of(stack::inside_node(frames), stack::is_users))
      origin.place = operation.forward.place;
    if (operation.model_lines.size() == 1) origin.place = operation.model_lines.front().place;
    return origin;
  }

  // Code that the generated file calls, such as the user's custom operator, is not generated.
  void add_compiled(Operation& operation, const std::vector<Frame>& frames) {
    const auto call = std::ranges::find_if(frames, [](const Frame& each) {
      return stack::is_users(each) || (each.python && stack::is_generated(each.file));
    });
    if (call == frames.end() || stack::is_users(*call)) return;
    operation.generated = fmt::format("{}:{}", call->file, call->line);
    if (compiled_++ >= kMostCompiled) return;
    std::vector<Frame> program = stack::resolve_symbols(operation.forward.stack);
    program.insert(program.end(), frames.begin(), frames.end());
    CompiledKernel kernel = read_compiled(*call, assertion_, program);
    operation.fused = std::move(kernel.fused);
    for (const Frame& line : kernel.lines) operation.model_lines.push_back(site_of(stack::stack_of(line)));
  }

  std::string assertion_;
  std::map<StackId, Origin> known_;
  std::size_t compiled_ = 0;
};

}  // namespace

void add_operations(explain::Fault& fault) {
  Origins origins(fault.readings);
  // The one that failed an assertion is among those that can, so these get the first look.
  for (const bool can_assert : {true, false}) {
    for (explain::Candidate& each : fault.candidates) {
      if (each.work.code.facts.can_assert.value_or(false) == can_assert) origins.add_to(each.work, true);
    }
  }
  for (explain::Candidate& each : fault.candidates) {
    for (explain::Work& earlier : each.before) origins.add_to(earlier, false);
  }
}

void add_operation(explain::Failure& failure) {
  failure.operation = operation_at(failure.site.stack, stack::resolve_symbols(failure.site.stack));
  prefer_layer(failure.site);
}

}  // namespace cudatrace::evidence
